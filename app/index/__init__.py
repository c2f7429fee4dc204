"""The index: every run's description, scores and metrics, read from its files and kept up to date.

It keeps each file's identity and offset, and parses only new whole lines. However a file is cut into appends,
the result equals that of one reading: a parser that finds it has misjudged earlier rows starts again.

A folder is read once, and may hold many runs. A reader's `Survey` lists its logs, a `SourceState` follows
each, and `ingest/run_parts.py` decides which of them make up each run.

Runs that changed in the last minute are polled ten times a second. All other checks share about 1% of a core,
so among many thousands of runs a new folder or a dormant file is noticed after some seconds.

Other code reads a `Snapshot`. Its groups are immutable, so a score is kept with its group, and a leaderboard
computes only those that are new. A project has a snapshot of its own, with groups, tasks and labels as if
there were no other runs, so nothing that ranks needs a case for projects. Code asks `run.can` what can be
done with a run, and not which tool wrote it.
"""
