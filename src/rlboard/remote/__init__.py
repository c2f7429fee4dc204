"""Sending a run that `start_run(url=...)` logs on this machine to a server that shares no disk with it."""
