"""Turning specs into queued runs, and what can be submitted."""
