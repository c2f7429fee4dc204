"""Checking the axes of the grids that a policy is given. Another order has the right size, but is noise."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlboard.errors import InvalidInput


def check_grid_axes(space: Space[Any], observation: Any) -> None:
    """Raise `InvalidInput` if a grid has another shape than its space. A flat one is accepted."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            check_grid_axes(part, observation[key])
    elif isinstance(space, spaces.Tuple):
        for part, value in zip(space.spaces, observation, strict=True):
            check_grid_axes(part, value)
    elif space.shape and len(shape := np.shape(observation)) > 1 and _sides(shape) != _sides(space.shape):
        raise InvalidInput("observation", f"has a grid of shape {shape}, but its space has {space.shape}")


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
