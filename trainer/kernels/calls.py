"""Kernels that run the calls of `compiled/native.py` in a loop, time them, and add up their results."""

import math
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlboard.trainer.kernels.compiling import Doubles, Indices, kernel

_WORD, _INT = ir.IntType(64), ir.IntType(32)
LAST_READING, DEADLINE = 0, 1
"""The first places of a stopwatch's array. Each later one holds the seconds of a phase."""


def _type_invoke(context: Any, frame: Any) -> Any:
    """Calls the function whose address is the first word of the frame, and gives it the frame."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        words = builder.inttoptr(arguments[0], _WORD.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [words.type])
        builder.call(builder.inttoptr(builder.load(words), kind.as_pointer()), [words])
        return context.get_dummy_value()

    return types.void(types.int64), generate


def _type_nanoseconds(context: Any) -> Any:
    """Reads the system's monotonic clock."""

    def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        reading = cgutils.alloca_once(builder, _WORD, size=2)
        kind = ir.FunctionType(_INT, [_INT, reading.type])
        read_clock = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read_clock, [_INT(time.CLOCK_MONOTONIC), reading])
        seconds, nanoseconds = builder.load(reading), builder.load(builder.gep(reading, [_WORD(1)]))
        return builder.add(builder.mul(seconds, _WORD(10**9)), nanoseconds)

    return types.int64(), generate


_invoke, _nanoseconds = intrinsic(_type_invoke), intrinsic(_type_nanoseconds)


@kernel
def repeat(frames: Indices, turn: Indices, alarms: Indices, checked: Doubles, start: int, end: int) -> int:
    """Makes all the calls once for each `turn` from `start` to `end`. Returns the first turn not taken.

    It stops after a turn that has set one of the `alarms`, or made a number in `checked` infinite or NaN.
    """
    for number in range(start, end):
        turn[0] = number
        for i in range(len(frames)):
            _invoke(frames[i])
        for i in range(len(alarms)):
            if alarms[i]:
                return number + 1
        for i in range(len(checked)):
            if not math.isfinite(checked[i]):
                return number + 1
    return end


@kernel
def lap(stopwatch: Doubles, place: int) -> int:
    """Adds the seconds since the last reading to that place. Returns 1 if the deadline has passed."""
    now = _nanoseconds() * 1e-9
    stopwatch[place] += now - stopwatch[LAST_READING]
    stopwatch[LAST_READING] = now
    return 1 if now >= stopwatch[DEADLINE] else 0


@kernel
def multiply(factor: int, number: int) -> int:
    return factor * number


@kernel
def add_to_row(values: Doubles, totals: Doubles, row: int) -> None:
    """`totals` is a flattened table, whose rows are as long as `values`."""
    for i in range(len(values)):
        totals[row * len(values) + i] += values[i]
