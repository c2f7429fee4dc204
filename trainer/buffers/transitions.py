"""Batches of transitions, as named arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Transitions(NamedTuple):
    """Arrays that share their leading dimensions. `next_observation` is never from another episode."""

    observation: NDArray[np.float32]
    action: NDArray[Any]
    reward: NDArray[np.float32]
    next_observation: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class Outcome(NamedTuple):
    """The result of one step of all environments: a transition for each row, and whether it is `present`."""

    observation: NDArray[np.float32]
    action: NDArray[Any]
    reward: NDArray[np.float32]
    next_observation: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    present: NDArray[np.bool_]
    """False for a player who is out of the game. Such a row is terminated, and is not to be learned from.

    In a turn-based game it is also false for a row that is `waiting`. So it is for a copy that a vector
    version is resetting.
    """

    @property
    def ended(self) -> NDArray[np.bool_]:
        return self.terminated | self.truncated

    @property
    def waiting(self) -> NDArray[np.bool_]:
        """The rows of a turn-based game whose move has no result yet. For them this step has not happened."""
        return ~(self.present | self.terminated)

    def transitions(self) -> Transitions:
        """The rows that are present."""
        columns = self[: len(Transitions._fields)]
        if self.present.all():
            return Transitions._make(columns)
        return Transitions._make(column[self.present] for column in columns)


def new_outcome(observation: NDArray[np.float32], action: NDArray[Any]) -> Outcome:
    """An outcome with room for the results of taking `action`."""
    count = len(observation)
    flags = np.empty(count, np.bool_), np.empty(count, np.bool_), np.ones(count, np.bool_)
    return Outcome(observation, action, np.empty(count, np.float32), np.empty_like(observation), *flags)


def allocate_actions(leading: tuple[int, ...], action_shape: tuple[int, ...]) -> NDArray[Any]:
    """An action with no shape is an index, and any other is a vector of floats."""
    return np.zeros(leading + action_shape, np.float32 if action_shape else np.int64)


def allocate(
    leading: tuple[int, ...],
    observation_shape: tuple[int, ...],
    action_shape: tuple[int, ...],
    observation_dtype: DTypeLike = np.float32,
) -> Transitions:
    return Transitions(
        observation=np.zeros(leading + observation_shape, observation_dtype),
        action=allocate_actions(leading, action_shape),
        reward=np.zeros(leading, np.float32),
        next_observation=np.zeros(leading + observation_shape, observation_dtype),
        terminated=np.zeros(leading, np.bool_),
        truncated=np.zeros(leading, np.bool_),
    )


def allocate_outcome(leading: tuple[int, ...], inputs: int, action_shape: tuple[int, ...]) -> Outcome:
    return Outcome(*allocate(leading, (inputs,), action_shape), present=np.ones(leading, np.bool_))
