"""The `numba` backend for the models with memory.

The kernels hold an MPN's matrices transposed, and a rollout keeps only the memories that are not zero. Both
are converted to torch's layout for a checkpoint. `tests/trainer/test_compiled_memory.py` holds the gradients
to autograd's.
"""
