"""The index: every run's description, scores and metrics, read from its files and kept up to date."""
