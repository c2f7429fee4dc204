"""Drawing from a NumPy generator in a fused loop, through the C functions that its own methods call.

So the loop gets the numbers that Python would, and leaves the generator in the same state.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.compiled.native import CFunctionCall

_UNIFORM = {"float64": "random_standard_uniform_fill"}
_NORMAL = {"float64": "random_standard_normal_fill", "float32": "random_standard_normal_fill_f"}


@cache
def _addresses() -> dict[str, int]:
    """Empty for a build of NumPy that hides these functions, which its manual shows how to call."""
    try:
        library = ctypes.CDLL(np.random._generator.__file__)
        functions = {name: getattr(library, name) for name in (*_UNIFORM.values(), *_NORMAL.values())}
    except (AttributeError, OSError):
        return {}
    return {name: ctypes.cast(function, ctypes.c_void_p).value or 0 for name, function in functions.items()}


def can_draw() -> bool:
    return bool(_addresses())


def _fill(names: dict[str, str], random: np.random.Generator, out: NDArray[Any]) -> CFunctionCall:
    if not out.flags.c_contiguous:
        raise TypeError("draws need a contiguous array")
    words = (random.bit_generator.ctypes.bit_generator.value, out.size, out.ctypes.data)
    return CFunctionCall(_addresses()[names[out.dtype.name]], words, kept_alive=(random, out))


def draw_uniform(random: np.random.Generator, out: NDArray[Any]) -> CFunctionCall:
    """`random.random(out=out)`"""
    return _fill(_UNIFORM, random, out)


def draw_normal(random: np.random.Generator, out: NDArray[Any]) -> CFunctionCall:
    """`random.standard_normal(dtype=out.dtype, out=out)`"""
    return _fill(_NORMAL, random, out)
