"""Finding which files of a folder hold its runs.

`listing` lists a folder. `sources` picks the files with well-known names, there and in subfolders. `tables`
decides which other files are logs, and `table_runs` says which run each of those belongs to.
"""
