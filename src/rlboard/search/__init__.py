"""Choosing parameters: at the start of a sweep, and between the segments of a population."""
