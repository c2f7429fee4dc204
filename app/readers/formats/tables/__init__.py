"""Logs in CSV and JSON.

The `csv_` and `json_` modules parse text into a `Table`. `layout` decides what its columns mean, and
`reshape` gives it a column for each metric. `runs` splits its rows into runs, and `series` makes the curves
of each run.
"""
