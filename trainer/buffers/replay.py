"""Experience replay."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rlboard.errors import InvalidInput
from rlboard.trainer.buffers.transitions import Transitions, allocate


class Replay(Protocol):
    """What a learner needs of a buffer. The learner chooses the indices."""

    capacity: int
    observation_shape: tuple[int, ...]

    def __len__(self) -> int: ...

    def gather(self, indices: NDArray[np.int64]) -> Any: ...


def sample_indices(seed: int, update: int, size: int, batch_size: int) -> NDArray[np.int64]:
    """Uniform, with replacement. No generator is carried along, so nothing else can change the draw."""
    return np.random.default_rng([seed, update]).integers(size, size=batch_size)


class ReplayBuffer:
    """A ring of transitions: when it is full, the oldest makes room. An action with no shape is an index."""

    STATE_FIELDS = ("_stored", "_added")

    def __init__(
        self,
        capacity: int,
        observation_shape: Sequence[int],
        action_shape: Sequence[int] = (),
        observation_dtype: DTypeLike = np.float32,
    ) -> None:
        if capacity < 1:
            raise InvalidInput("capacity", f"should be at least 1, got {capacity}")
        self.capacity = capacity
        self.observation_shape = tuple(observation_shape)
        self._stored = allocate((capacity,), self.observation_shape, tuple(action_shape), observation_dtype)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def rows_in_use(self) -> dict[str, int]:
        return {"_stored": len(self)}

    def add(
        self,
        observation: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_observation: ArrayLike,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        values: tuple[Any, ...] = (observation, action, reward, next_observation, terminated, truncated)
        row = [np.asarray(value) for value in values]
        for name, column, value in zip(Transitions._fields, self._stored, row, strict=True):
            if value.shape != column.shape[1:]:
                raise InvalidInput(name, f"should have shape {column.shape[1:]}, got {value.shape}")
            if value.dtype.kind not in ("iu" if column.dtype.kind in "iu" else "biuf"):
                raise InvalidInput(name, f"should hold {column.dtype} values, got {value.dtype}")
        self.extend(Transitions(*(value[np.newaxis] for value in row)))

    def extend(self, batch: Transitions) -> None:
        slots = np.arange(self._added, self._added + len(batch.reward)) % self.capacity
        for column, values in zip(self._stored, batch, strict=True):
            column[slots] = values
        self._added += len(slots)

    def gather(self, indices: NDArray[np.int64]) -> Transitions:
        return Transitions._make(column[indices] for column in self._stored)
