"""The `numba` backend for the models with memory."""
