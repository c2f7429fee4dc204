"""Compiled twins of environments: which there are, when one may stand in, and the arrays of its copies.

A twin gives the same bits as its original. Its kernels have no fastmath, keep the original's order and types,
and draw from a PCG64 of their own. So `TwinEnvs` saves the state that `SerialEnvs` would, and a run may
change between the two. `matching.py` refuses an environment that has been changed, and tries the twin beside
it.
"""
