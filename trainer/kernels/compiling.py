"""How kernels are declared and called."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import numba
import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.kernels.dispatcher import Kernel

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

P = ParamSpec("P")
R = TypeVar("R")

Vector = Annotated[NDArray[np.float32], numba.float32[::1]]
Matrix = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Indices = Annotated[NDArray[np.int64], numba.int64[::1]]
Doubles = Annotated[NDArray[np.float64], numba.float64[::1]]
Flags = Annotated[NDArray[np.bool_], numba.boolean[::1]]
Bytes = Annotated[NDArray[np.uint8], numba.uint8[:, ::1]]
TransitionBytes = Annotated[tuple[Bytes, ...], numba.types.UniTuple(numba.uint8[:, ::1], 6)]
"""The six columns of `Transitions`, each as rows of bytes."""

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Sums may be reordered, so that they fill vector registers. NaN and infinity keep their meaning, so that a
# run that diverges is noticed.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Without numba's runtime there is no counting of references, and code that allocates does not compile.
    "_nrt": False,
}


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a helper into each kernel that calls it, for whatever types it is given there."""
    compiled: Callable[P, R] = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function that is compiled for its annotated types when it is first needed, and then cached."""
    annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(kind) or get_args(kind)[1] for kind in annotations)
    compiled: Callable[P, R] = Kernel(function, signature, _OPTIONS)
    return compiled


def bind(compiled: Callable[..., R], *fixed: Any) -> Callable[..., R]:
    """Fixes the first arguments, which must include all arrays. Their types are checked now, and only now."""
    assert isinstance(compiled, Kernel)
    for place, wanted in enumerate(compiled.argument_types):
        if wanted not in _SCALARS.values() and numba.typeof(fixed[place]) != wanted:
            raise TypeError(f"argument {place} of {compiled} should be {wanted}")
    return partial(compiled.ready().entry_point, *fixed)
