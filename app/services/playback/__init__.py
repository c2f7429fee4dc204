"""A run's test episodes, their traces, and videos of its policy."""
