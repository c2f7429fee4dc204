"""Reading run folders, both rlboard's own and those of other tools.

`tools` has a reader for each kind of folder. A reader finds the folder's logs with `folders`, and describes
its run with `settings`. `formats` then parses each log into curves. `protocol` and `description` hold the
types that the index gets back.
"""
