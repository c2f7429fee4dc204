"""The data folder's use of the disk, its health, and its caches of files."""
