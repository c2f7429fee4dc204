"""Submitting and controlling studies and confirmations, and their records in the API."""
