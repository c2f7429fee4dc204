"""The arithmetic of `trainer/compiled`, as functions that numba compiles. Kernels check no bounds."""
