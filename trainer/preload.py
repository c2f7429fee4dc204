"""Imported by the fork server, so that each worker starts with the slow imports already done."""

import pkgutil
from contextlib import suppress

import torch

import rlboard.trainer.worker  # noqa: F401
from rlboard.spec.algorithms import ALGORITHMS, TUNED
from rlboard.trainer.algorithms.optimise import adam

for _entry in ALGORITHMS.values():
    for _model in _entry.models:
        pkgutil.resolve_name(_entry.implementation_for(_model))

# This compiles the kernels, or loads them. Where numba cannot be used, each run says so.
with suppress(Exception):
    for _name in TUNED.values():
        pkgutil.resolve_name(_name)

# The first optimiser of a process imports torch's compiler, which takes as long as torch itself.
adam([torch.zeros(1, requires_grad=True)], learning_rate=1.0)
