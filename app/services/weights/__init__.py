"""Choosing, opening and exporting weights for download."""
