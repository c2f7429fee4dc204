"""Pushing changes to open pages and to API clients, as server-sent events."""
