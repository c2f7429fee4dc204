"""Hyperparameter search: planning a sweep's runs, and PBT's and PB2's selection between intervals."""
