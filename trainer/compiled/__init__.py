"""The `numba` backend: the algorithms' arithmetic on a CPU, as calls of `trainer/kernels`.

A class here overrides the methods that act, store a step, or compute gradients. Schedules stay in
`trainer/algorithms`. The kernels work in place on the algorithm's own weights, optimiser state and buffers,
so this backend has no state to save, and a checkpoint resumes on either backend.

Each algorithm has an `outcome`, into which the training loop has the environments write every step. On a twin
its `collector` takes many steps in one call, with the same kernels, by way of `native.py`.
"""
