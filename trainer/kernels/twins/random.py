"""NumPy's default generator, PCG64 (O'Neill 2014), and the draws that the twins make from it, bit for bit.

`random` holds the halves of the state and of the increment, low first, and then `has_uint32` and `uinteger`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.random._constants import fi_double, ki_double, wi_double, ziggurat_nor_inv_r, ziggurat_nor_r

from rlboard.trainer.kernels.compiling import Indices
from rlboard.trainer.kernels.twins.exact import exact_kernel

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_HALF = 0xFFFFFFFF
_LAYER_EDGES = ki_double.astype(np.int64)


def _next_word(typing: Any, random: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, wide = ir.IntType(64), ir.IntType(128)
        data = context.make_array(random)(context, builder, values[0]).data
        state_at = builder.bitcast(data, wide.as_pointer())
        increment_at = builder.bitcast(builder.gep(data, [word(2)]), wide.as_pointer())
        product = builder.mul(builder.load(state_at, align=8, typ=wide), wide(_MULTIPLIER))
        state = builder.add(product, builder.load(increment_at, align=8, typ=wide))
        builder.store(state, state_at, align=8)
        high = builder.trunc(builder.lshr(state, wide(64)), word)
        mixed, turn = builder.xor(high, builder.trunc(state, word)), builder.lshr(high, word(58))
        return builder.or_(
            builder.lshr(mixed, turn), builder.shl(mixed, builder.and_(builder.neg(turn), word(63)))
        )

    return types.int64(random), generate


next_word: Callable[[Indices], int] = intrinsic(_next_word)
"""The next 64 bits, as a signed number."""


@exact_kernel
def uniform(random: Indices, low: float, high: float) -> float:
    """`Generator.uniform(low, high)`."""
    return low + (high - low) * (((next_word(random) >> 11) & (2**53 - 1)) / 2.0**53)


@exact_kernel
def integer(random: Indices, count: int) -> int:
    """`Generator.integers(count)`, for a count below 2**31, by Lemire's method."""
    while count > 1:
        if random[4]:
            random[4], bits = 0, random[5]
        else:
            word = next_word(random)
            random[4], random[5], bits = 1, (word >> 32) & _HALF, word & _HALF
        if (bits * count) & _HALF >= (_HALF + 1 - count) % count:
            return int(bits * count >> 32)
    return 0


@exact_kernel
def normal(random: Indices) -> float:
    """`Generator.standard_normal()`, by the ziggurat method of Marsaglia and Tsang."""
    while True:
        word = next_word(random)
        layer, size = word & 0xFF, (word >> 9) & (2**52 - 1)
        value: float = -(size * wi_double[layer]) if word & 0x100 else size * wi_double[layer]
        if size < _LAYER_EDGES[layer]:
            return value
        while layer == 0:
            beyond = -ziggurat_nor_inv_r * math.log1p(-uniform(random, 0.0, 1.0))
            if -2 * math.log1p(-uniform(random, 0.0, 1.0)) > beyond * beyond:
                value = ziggurat_nor_r + beyond
                return -value if size & 0x100 else value
        height = (fi_double[layer - 1] - fi_double[layer]) * uniform(random, 0.0, 1.0) + fi_double[layer]
        if height < math.exp(-0.5 * value * value):
            return value
