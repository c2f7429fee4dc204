"""The server and the supervisor. Nothing here imports torch."""
