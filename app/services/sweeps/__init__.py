"""Submitting and controlling sweeps, and their records in the API."""
