"""Kernels that fill and sample the buffers of `trainer/buffers`. They copy rows as bytes, of any dtype."""

import numpy as np

from rlboard.trainer.kernels.compiling import Bytes, Flags, Indices, TransitionBytes, inlined, kernel

U = np.uint64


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
    for row in range(len(keep)):
        if keep[row]:
            slot = added % len(buffer[0])
            for column in range(len(buffer)):
                target, source = buffer[column][slot], step[column][row]
                for byte in range(len(source)):
                    target[byte] = source[byte]
            added += 1
    return added


@kernel
def gather(column: Bytes, indices: Indices, batch: Bytes, count: int) -> None:
    """batch[:count] = column[indices[:count]]"""
    for i in range(count):
        target, source = batch[i], column[indices[i]]
        for byte in range(len(source)):
            target[byte] = source[byte]
