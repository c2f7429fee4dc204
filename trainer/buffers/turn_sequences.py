"""DQN's replay of sequences for a turn-based game, in which each player's steps come at times of its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.buffers.sequences import SequenceBatch, SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome


def _side_by_side(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Joins arrays of shape (steps, sequences, ...), and pads the shorter ones with zeros."""
    longest = max(map(len, parts))
    padded = [np.pad(part, [(0, longest - len(part))] + [(0, 0)] * (part.ndim - 1)) for part in parts]
    return np.concatenate(padded, axis=1)


class TurnSequenceReplay:
    """A `SequenceReplay` for each row, which moves on only when that row completes a transition."""

    STATE_FIELDS = ("_rings",)

    def __init__(self, capacity: int, rows: int, inputs: int, length: int, burn_in: int) -> None:
        self.capacity = capacity
        self.observation_shape: tuple[int, ...] = (inputs,)
        self._rings = [SequenceReplay(-(-capacity // rows), 1, inputs, length, burn_in) for _ in range(rows)]

    def keep_masks(self, n_actions: int) -> None:
        for ring in self._rings:
            ring.keep_masks(n_actions)

    def add_masks(self, next_masks: NDArray[np.bool_], present: NDArray[np.bool_]) -> None:
        for row in np.flatnonzero(present):
            self._rings[row].add_masks(next_masks[[row]], present[[row]])

    def add_step(self, outcome: Outcome) -> None:
        for row in np.flatnonzero(outcome.present):
            self._rings[row].add_step(Outcome._make(column[[row]] for column in outcome))

    def __len__(self) -> int:
        return sum(map(len, self._rings))

    def gather(self, indices: NDArray[np.int64]) -> SequenceBatch:
        """The sequences with those indices, which count through one row's and then the next row's."""
        starts = np.cumsum([0, *map(len, self._rings)])
        rows = np.searchsorted(starts, indices, side="right") - 1
        batches = [self._rings[row].gather(indices[rows == row] - starts[row]) for row in np.unique(rows)]
        # A batch lists its learned steps by time, so the joined one must do so too.
        order = np.argsort(np.concatenate([batch.learned.nonzero()[0] for batch in batches]), kind="stable")

        def by_step(name: str) -> Any:
            parts = [getattr(batch, name) for batch in batches]
            return None if parts[0] is None else np.concatenate(parts)[order]

        return SequenceBatch(
            _side_by_side([batch.inputs for batch in batches]),
            _side_by_side([batch.learned for batch in batches]),
            *map(by_step, ("action", "reward", "terminated", "next_mask")),
        )
