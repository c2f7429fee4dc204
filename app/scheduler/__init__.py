"""Starting workers for queued jobs."""
