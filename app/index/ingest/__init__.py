"""Finding run folders, and reading what is new in their files."""
