"""Replay and rollout buffers. Both backends use these, so a checkpoint of one resumes on the other."""
