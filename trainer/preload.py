"""Imported by the fork server, so that each worker starts with the slow imports already done."""

import pkgutil
from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points

from rlboard.processes.garbage_collection import long_lived_objects

with long_lived_objects():
    import torch

    import rlboard.trainer.worker  # noqa: F401
    from rlboard.env_factory.make import make_env
    from rlboard.spec.algorithms import ALGORITHMS, ENTRY_POINT_GROUP
    from rlboard.spec.run import RunConfig
    from rlboard.spec.spaces import ACTION_DISTRIBUTIONS
    from rlboard.trainer.envs.batch import ENV_BATCHES

    # Its validator is built on first use, which would be in every worker.
    RunConfig.model_rebuild()

    # Making the first environment of a process imports more of Gymnasium.
    make_env("CartPole-v1").close()

    # Numba, NumPy and torch would import these in every worker, on first use.
    for _name in ("numpy.ma", "numpy.ctypeslib", "torch.utils._device"):
        with suppress(ImportError):
            import_module(_name)

    _algorithms = [entry.implementation for entry in ALGORITHMS.values()]
    for _name in (*_algorithms, *ACTION_DISTRIBUTIONS.values(), *ENV_BATCHES.values()):
        pkgutil.resolve_name(_name)

    # This loads the kernels that are cached, and compiles none. Where numba cannot be used, each run says so.
    with suppress(Exception):
        for _package in ("rlboard.trainer.compiled", "rlboard.trainer.envs.twins"):
            for _module in pkgutil.walk_packages(import_module(_package).__path__, f"{_package}."):
                import_module(_module.name)
        pkgutil.resolve_name("rlboard.trainer.kernels.everything:keep_loaded_for_forks")()

    # A plug-in is likely to use torch's own optimisers, and the first of those imports torch's compiler.
    if entry_points(group=ENTRY_POINT_GROUP):
        torch.optim.Adam([torch.zeros(1, requires_grad=True)])
