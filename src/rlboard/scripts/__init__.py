"""Scripts that the server's owner declares as algorithms: their file, their commands and their specs."""
