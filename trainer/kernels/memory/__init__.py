"""Kernels for the models with memory: forward and backward through time, acting, and cutting sequences."""
