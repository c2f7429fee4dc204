"""Stepping environments, and converting between their values and the networks' vectors."""
