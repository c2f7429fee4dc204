"""Ranking algorithms over several environments, as rliable does."""
