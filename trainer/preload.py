"""Imported by the fork server, so that each worker starts with the slow imports already done."""

import pkgutil
from contextlib import suppress
from importlib.metadata import entry_points

from rlboard.collector import lasting

with lasting():
    import torch

    import rlboard.trainer.worker  # noqa: F401
    from rlboard.spec.algorithms import ALGORITHMS, ENTRY_POINT_GROUP, TUNED
    from rlboard.spec.environments import make_env

    # The first environment of a process imports the adapters of every family.
    make_env("CartPole-v1").close()

    for _entry in ALGORITHMS.values():
        for _model in _entry.models:
            pkgutil.resolve_name(_entry.implementation_for(_model))

    # This compiles the kernels, or loads them. Where numba cannot be used, each run says so.
    with suppress(Exception):
        for _name in TUNED.values():
            pkgutil.resolve_name(_name)

    # A plug-in is likely to use torch's own optimisers, and the first of those imports torch's compiler.
    if entry_points(group=ENTRY_POINT_GROUP):
        torch.optim.Adam([torch.zeros(1, requires_grad=True)])
