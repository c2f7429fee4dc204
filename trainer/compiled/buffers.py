"""Filling and sampling the buffers of `trainer/buffers` with kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.transitions import Outcome, Transitions
from rlboard.trainer.compiled.native import Call
from rlboard.trainer.kernels import buffers
from rlboard.trainer.kernels.compiling import Bytes, Flags, Indices, bind


def _as_bytes(column: NDArray[Any]) -> Bytes:
    return column.reshape(len(column), -1).view(np.uint8)


def bind_append(buffer: Transitions | Outcome, step: Outcome, keep: Flags) -> Callable[[int], int]:
    """Binds `kernels.buffers.append` to the columns of a transition."""
    n_columns = len(Transitions._fields)
    targets, sources = tuple(map(_as_bytes, buffer[:n_columns])), tuple(map(_as_bytes, step[:n_columns]))
    return bind(buffers.append, targets, sources, keep)


def bind_gather(column: NDArray[Any], indices: Indices, batch: NDArray[Any]) -> Callable[[int], None]:
    return bind(buffers.gather, _as_bytes(column), indices, _as_bytes(batch))


def native_gather(table: NDArray[Any], row: Indices, target: NDArray[Any]) -> Call:
    """target[0] = table[row[0]]"""
    if (table.dtype, table.shape[1:]) != (target.dtype, target.shape[1:]):
        raise TypeError(f"a row of {table.dtype} {table.shape} does not fit {target.dtype} {target.shape}")
    return Call(bind_gather(table, row, target), 1)


class ReplayWriter:
    """Adds each step that has been written into `outcome` to a replay buffer."""

    def __init__(self, replay: ReplayBuffer, outcome: Outcome) -> None:
        self._replay = replay
        self._append = bind_append(replay.stored, outcome, keep=outcome.present)

    def add_step(self) -> None:
        self._replay.added = self._append(self._replay.added)

    def native_add_step(self, added: Indices) -> Call:
        """`add_step`, with the count of transitions in a cell."""
        return Call(self._append, added, into=added)


class ReplaySampler:
    """Samples a replay buffer into the arrays of `batch`, which stay in place."""

    def __init__(self, replay: ReplayBuffer, batch_size: int, seed: int) -> None:
        self._replay, self._batch_size = replay, batch_size
        self.indices = indices = np.zeros(batch_size, np.int64)
        self.batch = Transitions._make(column[indices] for column in replay.stored)
        self.sample_indices = bind(buffers.sample_indices, indices, seed)
        self._gathers = [
            bind_gather(column, indices, batch_column)
            for column, batch_column in zip(replay.stored, self.batch, strict=True)
        ]

    def sample(self, update: int) -> None:
        self.sample_indices(update, len(self._replay))
        for gather in self._gathers:
            gather(self._batch_size)

    def native_sample(self, update: Indices, size: Indices) -> list[Call]:
        """`sample`, with the update's number and the buffer's length in cells."""
        gathers = [Call(gather, self._batch_size) for gather in self._gathers]
        return [Call(self.sample_indices, update, size), *gathers]
