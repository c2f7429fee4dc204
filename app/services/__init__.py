"""The operations that the routes and the command line both call, one subject to a file."""
