"""The data folder and the files of a run, one module a file. They are the record of what happened."""
