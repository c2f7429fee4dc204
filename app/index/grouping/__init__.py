"""Sorting runs into groups of seeds and groups into tasks, and labelling both."""
