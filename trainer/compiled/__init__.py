"""The `numba` backend: the algorithms' arithmetic on a CPU, as calls of `trainer/kernels`.

A class here overrides the methods that act, store a step, or compute gradients. Schedules stay in
`trainer/algorithms`. The kernels work in place on the algorithm's own weights, optimiser state and buffers,
so this backend has no state to save, and a checkpoint resumes on either backend.

Each algorithm has an `outcome`, into which the training loop has the environments write every step. On a twin
its `collector` takes many steps in one call, with the same kernels, by way of `native.py`.

A change to a loss must be made here and in torch. `tests/trainer/test_compiled.py` feeds both backends the
same experience, and compares actions, losses, gradients and weights after every update. A change to `act` or
`store` must be made in the collector's list of calls too, which `tests/trainer/test_fused.py` checks. A
collector draws from the algorithm's NumPy generator and uses the algorithm's own schedules, so it gives the
bits of the step-by-step loop wherever it returns to Python.

Kernels check no bounds, so they get their arrays once, through `bind`, which checks the types. A kernel is
compiled when it is first bound or called, never by an import. Its file in the cache is named by a digest of
its source and of what that imports (`kernels/sources.py`), so an edit recompiles only what depends on it. The
fork server compiles nothing, and before each fork loads what workers have added to the cache.
"""
