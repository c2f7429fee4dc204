"""Loading or compiling all kernels ahead of any run. `python -m` on this module compiles them."""

import importlib
import multiprocessing
import os
import pkgutil

from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.trainer import kernels
from rlboard.trainer.kernels import cache
from rlboard.trainer.kernels.dispatcher import KERNELS

_MOST_PROCESSES = 4


def import_kernels() -> None:
    """Imports every module of kernels, which compiles nothing."""
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)


def keep_loaded_for_forks() -> None:
    """Loads the kernels that are cached, now and before each fork, so that no fork has to."""
    pid, seen = os.getpid(), None

    def load_new() -> None:
        nonlocal seen
        if os.getpid() == pid and (change := cache.last_change()) != seen:
            seen, names = change, cache.stored_names()
            with long_lived_objects():
                for each in KERNELS:
                    if each.cache_name in names:
                        each.load()

    import_kernels()
    load_new()
    os.register_at_fork(before=load_new)


def _compile(number: int) -> None:
    KERNELS[number].ready()


def compile_everything() -> None:
    import_kernels()
    if missing := [number for number, each in enumerate(KERNELS) if not each.load()]:
        with multiprocessing.get_context("fork").Pool(min(os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
            pool.map(_compile, missing, chunksize=1)


if __name__ == "__main__":
    compile_everything()
