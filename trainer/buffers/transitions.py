"""The unit of experience."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Transitions(NamedTuple):
    """Arrays that share their leading dimensions. `next_observation` is never from another episode."""

    observation: NDArray[np.float32]
    action: NDArray[Any]
    reward: NDArray[np.float32]
    next_observation: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


def allocate(
    leading: tuple[int, ...], observation_shape: tuple[int, ...], action_shape: tuple[int, ...]
) -> Transitions:
    """An action with no shape is an index."""
    return Transitions(
        observation=np.zeros(leading + observation_shape, np.float32),
        action=np.zeros(leading + action_shape, np.float32 if action_shape else np.int64),
        reward=np.zeros(leading, np.float32),
        next_observation=np.zeros(leading + observation_shape, np.float32),
        terminated=np.zeros(leading, np.bool_),
        truncated=np.zeros(leading, np.bool_),
    )
