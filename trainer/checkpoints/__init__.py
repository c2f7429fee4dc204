"""The files that hold a run's weights, and those that hold all it needs to resume."""
