"""The replay buffer of DQN, DDPG, TD3 and SAC."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rlboard.errors import InvalidInput
from rlboard.trainer.buffers.transitions import Outcome, Transitions, allocate


class Replay(Protocol):
    """What a learner needs of a buffer. The learner chooses the indices."""

    capacity: int
    observation_shape: tuple[int, ...]

    def __len__(self) -> int: ...

    def gather(self, indices: NDArray[np.int64]) -> Any: ...


def sample_indices(seed: int, update: int, size: int, batch_size: int) -> NDArray[np.int64]:
    """A uniform batch, with replacement. It depends on these arguments alone, and on no generator's state."""
    return np.random.default_rng([seed, update]).integers(size, size=batch_size)


class ReplayBuffer:
    """A ring of transitions: when it is full, the oldest makes room. An action with no shape is an index."""

    STATE_FIELDS: tuple[str, ...] = ("stored", "added")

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
        self.stored = allocate((capacity,), self.observation_shape, tuple(action_shape), observation_dtype)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def rows_in_use(self) -> dict[str, int]:
        return {"stored": len(self)}

    def add(
        self,
        observation: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_observation: ArrayLike,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Checks one transition, and adds it."""
        values: tuple[Any, ...] = (observation, action, reward, next_observation, terminated, truncated)
        row = [np.asarray(value) for value in values]
        for name, column, value in zip(Transitions._fields, self.stored, row, strict=True):
            if value.shape != column.shape[1:]:
                raise InvalidInput(name, f"should have shape {column.shape[1:]}, got {value.shape}")
            if value.dtype.kind not in ("iu" if column.dtype.kind in "iu" else "biuf"):
                raise InvalidInput(name, f"should hold {column.dtype} values, got {value.dtype}")
        self.extend(Transitions(*(value[np.newaxis] for value in row)))

    def add_step(self, outcome: Outcome) -> None:
        self.extend(outcome.transitions())

    def extend(self, batch: Transitions) -> None:
        slots = np.arange(self.added, self.added + len(batch.reward)) % self.capacity
        for column, values in zip(self.stored, batch, strict=True):
            column[slots] = values
        self.added += len(slots)

    def gather(self, indices: NDArray[np.int64]) -> Transitions:
        return Transitions._make(column[indices] for column in self.stored)
