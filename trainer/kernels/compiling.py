"""How kernels are compiled, cached and called."""

import hashlib
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

P = ParamSpec("P")
R = TypeVar("R")

Vector = Annotated[NDArray[np.float32], numba.float32[::1]]
Matrix = Annotated[NDArray[np.float32], numba.float32[:, ::1]]
Indices = Annotated[NDArray[np.int64], numba.int64[::1]]
Doubles = Annotated[NDArray[np.float64], numba.float64[::1]]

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
# Numba notices a change only in a kernel's own file, and kernels take in each other, and constants from other
# files. With this in their names, any change to the trainer renews them all.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("*/*.py")))
_REVISION = hashlib.sha256(_SOURCES).hexdigest()[:8]


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads kernels without first importing the rest of numba's compiler and SciPy, as numba's own does."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not hasattr(self, "_load_overload"):
            return super().load_overload(signature, context)
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A small piece of kernels, for any types."""
    compiled: Callable[P, R] = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles now, for the annotated types, or loads what was compiled before.

    Numba's cache is beside the source, or in the user's cache folder where that is read-only.
    """
    annotations = [each.annotation for each in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(each) or get_args(each)[1] for each in annotations)
    function.__qualname__ += f"-{_REVISION}"
    dispatcher: Any = numba.njit(function, **_OPTIONS)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        warnings.warn("kernels cannot be cached; set NUMBA_CACHE_DIR to a writable folder", stacklevel=1)
    try:
        dispatcher.compile(signature)
    except Exception:
        # The cache is damaged, which `recompile` clears, or its disk is full. Other faults are raised again.
        with suppress(OSError):
            dispatcher.recompile()
        with suppress(OSError):
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    compiled: Callable[P, R] = dispatcher
    return compiled


def bind(compiled: Callable[..., R], *fixed: Any) -> Callable[..., R]:
    """Fixes the first arguments, which must include all arrays. Their types are checked now, and only now."""
    [(signature, result)] = compiled.overloads.items()  # type: ignore[attr-defined]
    for place, wanted in enumerate(signature):
        if isinstance(wanted, numba.types.Array) and numba.typeof(fixed[place]) != wanted:
            raise TypeError(f"argument {place} of {compiled} should be {wanted}")
    return partial(result.entry_point, *fixed)
