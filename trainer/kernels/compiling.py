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
# Numba notices a change only in a kernel's own file, but kernels inline each other and the shared constants.
# With this digest in their names, a change to any of those files compiles them all again.
_FOLDER = Path(__file__).parent
_SOURCES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parent / "constants.py"]
_REVISION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:8]


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads kernels without first importing the rest of numba's compiler and SciPy, as numba's own does."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not hasattr(self, "_load_overload"):
            return super().load_overload(signature, context)
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a helper into each kernel that calls it, for whatever types it is given there."""
    compiled: Callable[P, R] = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return compiled


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a function now, for its annotated types, or loads what was compiled before.

    Numba's cache is beside the source, or in the user's cache folder where that is read-only.
    """
    annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(kind) or get_args(kind)[1] for kind in annotations)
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
        if wanted not in _SCALARS.values() and numba.typeof(fixed[place]) != wanted:
            raise TypeError(f"argument {place} of {compiled} should be {wanted}")
    return partial(result.entry_point, *fixed)
