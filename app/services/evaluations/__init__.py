"""Scoring finished runs again on one task."""
