"""Observations as the vectors that networks read, and networks' choices as actions."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.errors import InvalidInput
from rlboard.spec.spaces import describe_space


class SpaceCoder:
    """Discrete values become one-hot, and everything is flattened."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        if not isinstance(action_space, spaces.Discrete | spaces.Box):
            raise InvalidInput("env", f"{action_space} is not a supported action space")
        self.observation_space = observation_space
        self.action_space = action_space
        self.inputs = int(spaces.flatdim(observation_space))
        self.outputs = int(spaces.flatdim(action_space))
        self.discrete = isinstance(action_space, spaces.Discrete)

    def describe(self) -> dict[str, Any]:
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
        }

    def encode(self, observation: Any) -> NDArray[np.float32]:
        """A new array, since some environments go on writing into the one that they returned."""
        space = self.observation_space
        if isinstance(space, spaces.Discrete) and not 0 <= observation - space.start < space.n:
            raise InvalidInput("observation", f"{observation!r} is not in {space}")
        flat = observation if isinstance(space, spaces.Box) else spaces.flatten(space, observation)
        vector = np.array(flat, dtype=np.float32).reshape(-1)
        if vector.size != self.inputs:
            raise InvalidInput("observation", f"has shape {np.shape(observation)}, but the space is {space}")
        return vector

    def stretch(self, unit: NDArray[np.float32]) -> NDArray[np.float64]:
        """From -1 to 1, to the bounds of a box of actions."""
        assert isinstance(self.action_space, spaces.Box)
        low, high = (
            bound.reshape(-1).astype(np.float64) for bound in (self.action_space.low, self.action_space.high)
        )
        return low + (unit + 1) * ((high - low) / 2)

    def decode(self, choice: Any) -> Any:
        """An index, or a vector of any size, as a member of the action space."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return int(choice) + int(space.start)
        action = np.clip(np.reshape(choice, space.shape), space.low, space.high)
        whole = np.dtype(space.dtype).kind != "f"
        return np.asarray(np.rint(action) if whole else action, dtype=space.dtype)
