"""Observations as the vectors that networks read, and networks' choices as actions."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.env_factory.masks import part_sizes
from rlboard.errors import InvalidInput
from rlboard.spec.action_bounds import centres_and_scales
from rlboard.spec.spaces import ACTION_DISTRIBUTIONS, describe_space

_INDEX = np.dtype(np.int64)


class SpaceCoder:
    """Converts between an environment's spaces and the flat vectors of a network.

    Discrete observations become one-hot, and everything is flattened. With `frames`, the vector is of bytes.
    A choice is what the network chose: an index, or a vector. With `rescaled`, a choice of -1 to 1 spans the
    bounds of a box of actions.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        frames: bool = False,
        rescaled: bool = False,
    ) -> None:
        if describe_space(action_space)["type"] not in ACTION_DISTRIBUTIONS:
            raise InvalidInput("env", f"{action_space} is not a supported action space")
        self.observation_space = observation_space
        self.action_space = action_space
        self.inputs = int(spaces.flatdim(observation_space))
        self.dtype: type[Any] = np.uint8 if frames else np.float32
        self.outputs = int(spaces.flatdim(action_space))
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.action_shape = () if self.discrete else (math.prod(action_space.shape or ()),)
        """The shape in which buffers store an action: an index, or a vector."""
        self.mask_size = sum(part_sizes(action_space))
        """The number of flags in an action mask, or 0 if the actions cannot be masked."""
        self._is_box = isinstance(action_space, spaces.Box)
        self.plain_shape = (
            (self.inputs,) if isinstance(observation_space, spaces.Box) and not frames else None
        )
        """An array of this shape needs no encoding. It is None where every observation does."""
        self.rescaled = rescaled
        self._tiled: dict[tuple[int, ...], list[NDArray[Any]]] = {}
        if isinstance(action_space, spaces.Discrete):
            self._start = int(action_space.start)
        elif isinstance(action_space, spaces.Box):
            self._low = action_space.low.reshape(-1).astype(np.float64)
            with np.errstate(over="ignore"):
                self._radius = (action_space.high.reshape(-1).astype(np.float64) - self._low) / 2
            self._is_integer = np.dtype(action_space.dtype).kind != "f"
            self._centres, self._scales = map(np.array, centres_and_scales(describe_space(action_space)))

    def describe(self) -> dict[str, Any]:
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
        }

    def encode(self, observation: Any) -> NDArray[Any]:
        """Flatten an observation into a new array, since some environments reuse the one they returned."""
        if type(observation) is np.ndarray and observation.shape == self.plain_shape:
            return observation.astype(self.dtype)
        space = self.observation_space
        if type(space) is spaces.Discrete and type(observation) in (int, np.int64):
            place = int(observation) - int(space.start)
            if 0 <= place < self.inputs:
                one_hot = np.zeros(self.inputs, self.dtype)
                one_hot[place] = 1
                return one_hot
        if isinstance(space, spaces.Discrete) and not 0 <= observation - space.start < space.n:
            raise InvalidInput("observation", f"{observation!r} is not in {space}")
        flat = observation if isinstance(space, spaces.Box) else spaces.flatten(space, observation)
        if self.dtype is np.uint8:
            flat = self._checked_frame(np.asarray(flat))
        vector = np.array(flat, dtype=self.dtype, order="C").reshape(-1)
        if vector.size != self.inputs:
            raise InvalidInput("observation", f"has shape {np.shape(observation)}, but the space is {space}")
        return vector

    def _checked_frame(self, frame: NDArray[Any]) -> NDArray[Any]:
        """Check an image's shape and values. Another order of axes has the right size, but is noise."""
        space = self.observation_space
        if frame.ndim > 1 and [n for n in frame.shape if n != 1] != [n for n in space.shape or () if n != 1]:
            raise InvalidInput("observation", f"has shape {frame.shape}, but the space is {space}")
        if frame.dtype != np.uint8 and not ((frame >= 0) & (frame <= 255) & (frame == np.rint(frame))).all():
            raise InvalidInput("observation", "should hold whole numbers from 0 to 255")
        return frame

    @property
    def low_and_radius(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """What `stretch` maps onto, for each entry of an action."""
        return self._low, self._radius

    def stretch(self, unit: NDArray[np.float32]) -> NDArray[np.float64]:
        """Map actions from -1 to 1 onto the bounds of a box."""
        stretched: NDArray[np.float64] = np.add(unit, 1, dtype=np.float64)
        stretched *= self._radius
        stretched += self._low
        return stretched

    def decode(self, choice: Any) -> Any:
        """Turn a choice into an action of the space, clipped to its bounds. The action is a new object."""
        if self.discrete:
            return int(choice) + self._start
        space: Any = self.action_space
        if not self._is_box:
            action = np.array(choice, space.dtype).reshape(space.shape)
            return action + space.start if isinstance(space, spaces.MultiDiscrete) else action
        if self.rescaled:
            choice = self._centres + self._scales * np.ravel(choice)
        action = np.asarray(np.maximum(np.asarray(choice).reshape(space.shape), space.low))
        np.minimum(action, space.high, out=action)
        return np.asarray(np.rint(action) if self._is_integer else action, dtype=space.dtype)

    def decode_rows(self, choices: NDArray[Any]) -> NDArray[Any]:
        """`decode` for all the rows of a batch at once, into a new array."""
        space: Any = self.action_space
        shape = (len(choices), *space.shape)
        if not self._is_box:
            actions = np.array(choices, space.dtype).reshape(shape)
            return actions if isinstance(space, spaces.MultiBinary) else actions + space.start
        if shape not in self._tiled:
            # Broadcasting costs NumPy more than the arithmetic does, for so few numbers.
            rows = (
                self._centres.reshape(space.shape),
                self._scales.reshape(space.shape),
                space.low,
                space.high,
            )
            self._tiled[shape] = [np.broadcast_to(row, shape).copy() for row in rows]
        centres, scales, low, high = self._tiled[shape]
        actions = np.asarray(choices).reshape(shape)
        actions = np.maximum(centres + scales * actions if self.rescaled else actions, low)
        np.minimum(actions, high, out=actions)
        return np.asarray(np.rint(actions) if self._is_integer else actions, dtype=space.dtype)

    def decode_twice(self, choices: NDArray[Any]) -> tuple[Any, Any]:
        """Two sequences of each row's action, of which a change to one leaves the other as it is."""
        if self.discrete:
            indices = choices.tolist()
            if self._start or choices.dtype is not _INDEX or choices.ndim != 1:
                indices = [self.decode(index) for index in indices]
            return indices, indices
        if not self.action_space.shape:
            # The rows of an array of single numbers would not be arrays.
            each = [self.decode(choices[row]) for row in range(len(choices))]
            return each, [action.copy() for action in each]
        actions = self.decode_rows(choices)
        return actions, actions.copy()
