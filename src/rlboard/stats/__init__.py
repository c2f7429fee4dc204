"""Confidence intervals and tests, which boards and studies share."""
