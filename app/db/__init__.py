"""The database, in SQLite or PostgreSQL: the queue of jobs, and what users have written about runs.

Leases use the database's clock. On PostgreSQL one advisory lock guards adding jobs and commanding runs, as
SQLite's write lock does. Supervisors lock only their own rows, and claim jobs with `SKIP LOCKED`.

A change that also touches the data folder goes through `changes.changing`, and names each path to
`change.files` before touching it. Deleting and pruning go through `removing.py`, which works without a
journal when the disk has no room for one.
"""
