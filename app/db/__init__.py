"""The database, in SQLite or PostgreSQL: the queue of jobs, and what users have written about runs."""
