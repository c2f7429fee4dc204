"""Watched folders, their tables, and the user's choice of keys in them."""
