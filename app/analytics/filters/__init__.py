"""Selecting and sorting the runs that a query asks for."""
