"""The child processes that run torch and users' code for the server."""
