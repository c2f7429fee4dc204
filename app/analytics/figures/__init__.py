"""Builds `Figure` values from the records that the API returns."""
