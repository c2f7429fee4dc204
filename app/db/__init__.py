"""What is wanted: the queue of jobs, and what users wrote about runs."""
