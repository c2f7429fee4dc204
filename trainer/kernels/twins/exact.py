"""`kernel` and `inlined` without fastmath, so that every operation is rounded as Python's would be."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numba

from rlboard.trainer.kernels.compiling import kernel
from rlboard.trainer.kernels.dispatcher import Kernel

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def exact_inlined(function: Callable[P, R]) -> Callable[P, R]:
    compiled: Callable[P, R] = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def exact_kernel(function: Callable[P, R]) -> Callable[P, R]:
    compiled = kernel(function)
    assert isinstance(compiled, Kernel)
    compiled.targetoptions.update(_OPTIONS)
    return compiled
