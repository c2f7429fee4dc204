"""Kernels that fill and sample the buffers of `trainer/buffers`. They copy rows as bytes, of any dtype."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlboard.trainer.kernels.compiling import Bytes, Flags, Indices, TransitionBytes, inlined, kernel

U = np.uint64


def _type_copy_bytes(context: Any, target: Any, source: Any, size: Any) -> Any:
    """C's `memcpy`, on addresses. A loop over a short row's bytes takes several times as long."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        target, source = (builder.inttoptr(each, cgutils.voidptr_t) for each in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


_copy_bytes = intrinsic(_type_copy_bytes)


@inlined
def _copy_rows(source: Bytes, row: int, target: Bytes, place: int, count: int) -> None:
    size = source.shape[1]
    start, into = np.int64(source.ctypes.data) + row * size, np.int64(target.ctypes.data) + place * size
    _copy_bytes(into, start, count * size)


@inlined
def _scramble(x: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele et al. 2014)."""
    x = (x ^ (x >> U(30))) * U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> U(27))) * U(0x94D049BB133111EB)
    return x ^ (x >> U(31))


@kernel
def sample_indices(indices: Indices, seed: int, update: int, size: int) -> None:
    """Fills `indices` uniformly from 0 to `size`. They depend on the seed and the update's number alone."""
    state = _scramble(_scramble(U(seed)) + U(update))
    for i in range(len(indices)):
        state += U(0x9E3779B97F4A7C15)
        indices[i] = (_scramble(state) >> U(32)) * U(size) >> U(32)


@kernel
def append(buffer: TransitionBytes, step: TransitionBytes, keep: Flags, added: int) -> int:
    """Adds the rows of `step` to `keep` to a ring buffer that has had `added`. Returns the new count."""
    row, capacity = 0, len(buffer[0])
    while row < len(keep):
        slot, count = added % capacity, 0
        while row + count < len(keep) and slot + count < capacity and keep[row + count]:
            count += 1
        for column in range(len(buffer)):
            _copy_rows(step[column], row, buffer[column], slot, count)
        row, added = row + max(count, 1), added + count
    return added


@kernel
def gather(column: Bytes, indices: Indices, batch: Bytes, count: int) -> None:
    """batch[:count] = column[indices[:count]]"""
    # Short rows are copied with no call, so that the processor waits for many of them at once.
    size, start, into = column.shape[1], np.int64(column.ctypes.data), np.int64(batch.ctypes.data)
    for i in range(count):
        source, target = start + indices[i] * size, into + i * size
        if size == 1:
            _copy_bytes(target, source, 1)
        elif size == 4:
            _copy_bytes(target, source, 4)
        elif 8 <= size <= 16:
            _copy_bytes(target, source, 8)
            _copy_bytes(target + size - 8, source + size - 8, 8)
        elif 16 < size <= 32:
            _copy_bytes(target, source, 16)
            _copy_bytes(target + size - 16, source + size - 16, 16)
        else:
            _copy_bytes(target, source, size)


@kernel
def next_minibatch(order: Indices, indices: Indices, size: int, number: int) -> int:
    """Puts the minibatch of that number in `indices`, and returns its length.

    `order` holds one epoch of `size` steps after another. An epoch's last minibatch may be short.
    """
    per_epoch = (size + len(indices) - 1) // len(indices)
    epoch, start = number // per_epoch, number % per_epoch * len(indices)
    count = min(len(indices), size - start)
    for i in range(count):
        indices[i] = order[epoch * size + start + i]
    return count
