"""`exp` and `log` for single precision, within 2e-7. Unlike the C library's, they fill vector registers."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rlboard.trainer.kernels.compiling import inlined

F, I = np.float32, np.int32  # noqa: E741
_LOG_2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_BITS_OF_ROOT_HALF = int(F(math.sqrt(0.5)).view(I))


def _type_other_view(context: Any, number: Any) -> Any:
    """A float32's bits as an int32, or an int32's as a float32."""
    result = types.int32 if number == types.float32 else types.float32

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(number), generate


_other_view = intrinsic(_type_other_view)


@inlined
def exp(x: np.float32) -> np.float32:
    """2^n exp(r), with Taylor's series for the small r. It is 0 below -87, and infinite above 88."""
    bounded = F(88) if x > F(88) else x if x > F(-87) else F(-87)
    n = np.floor(bounded * F(1 / _LOG_2) + F(0.5))
    r = F(np.float64(x) - np.float64(n) * _LOG_2)
    series = ((F(1 / 5040) * r + F(1 / 720)) * r + F(1 / 120)) * r + F(1 / 24)
    series = (((series * r + F(1 / 6)) * r + F(1 / 2)) * r + F(1)) * r + F(1)
    power = _other_view(I((I(n) + _EXPONENT_BIAS) << _MANTISSA_BITS))
    return F(0) if x < F(-87) else F(math.inf) if x > F(88) else F(series * power)


@inlined
def log_of_sum(x: np.float32) -> np.float32:
    """n log 2 + 2 artanh(s), with a small s. It takes a finite number of at least 1, or NaN."""
    bits = _other_view(x)
    n = I((bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS)
    mantissa = _other_view(I(bits - (n << _MANTISSA_BITS)))
    s = (mantissa - F(1)) / (mantissa + F(1))
    square = s * s
    series = (((F(2 / 9) * square + F(2 / 7)) * square + F(2 / 5)) * square + F(2 / 3)) * square + F(2)
    return x if math.isnan(x) else F(F(n) * F(_LOG_2) + s * series)
