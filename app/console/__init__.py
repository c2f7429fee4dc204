"""The SQL console: users' queries, run in a child process over a copy of the index's tables."""
