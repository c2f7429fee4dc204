"""Loading or compiling all kernels ahead of any run. `python -m` on this module compiles them."""

import importlib
import multiprocessing
import os
import pkgutil

from rlboard.trainer import kernels
from rlboard.trainer.kernels.dispatcher import KERNELS

_MOST_PROCESSES = 4


def import_kernels() -> None:
    """Imports every module of kernels, which compiles nothing."""
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)


def load_cached() -> None:
    for each in KERNELS:
        each.load()


def _compile(number: int) -> None:
    KERNELS[number].ready()


def compile_everything() -> None:
    import_kernels()
    if missing := [number for number, each in enumerate(KERNELS) if not each.load()]:
        with multiprocessing.get_context("fork").Pool(min(os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
            pool.map(_compile, missing, chunksize=1)


if __name__ == "__main__":
    compile_everything()
