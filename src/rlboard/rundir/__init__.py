"""The data folder and the files of a run. These files are the record of what happened."""
