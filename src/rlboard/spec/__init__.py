"""Descriptions of what can be trained: specs, parameters, presets, and the checks on them."""
