"""How Stable-Baselines3 lays an observation out as a network's input, beside how we do.

Both make discrete parts one-hot and flatten the rest. But SB3 moves an image's channels to the front, and
the saved model may have a `Dict`'s keys in another order than the environment.
"""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray


def parts_of(space: Space[Any]) -> dict[str | None, Space[Any]]:
    """A `Dict`'s parts by key, or any other space under the key None."""
    return dict(space.spaces.items()) if isinstance(space, spaces.Dict) else {None: space}


def is_image(space: Space[Any]) -> bool:
    """Whether SB3 takes the space for images."""
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8):
        return False
    return bool((space.low == 0).all() and (space.high == 255).all())


def is_transposed(ours: Space[Any], theirs: Space[Any]) -> bool:
    """Whether SB3 has moved this image's channels from the last axis to the first."""
    if not (is_image(ours) and is_image(theirs) and ours.shape) or np.argmin(ours.shape) == 0:
        return False
    height, width, channels = ours.shape
    return theirs.shape == (channels, height, width)


def has_start(space: Space[Any]) -> bool:
    """Whether some discrete part counts from another number than 0, which SB3 ignores."""
    return any(np.any(getattr(part, "start", 0)) for part in parts_of(space).values())


def our_columns(ours: Space[Any], theirs: Space[Any]) -> NDArray[np.int64]:
    """For each input of SB3's network, the input of ours that holds the same number."""
    their_parts, columns, start = parts_of(theirs), {}, 0
    for key, part in parts_of(ours).items():
        columns[key] = start + np.arange(spaces.flatdim(part))
        start += len(columns[key])
        if is_transposed(part, their_parts[key]):
            columns[key] = columns[key].reshape(part.shape or ()).transpose(2, 0, 1).ravel()
    return np.concatenate([columns[key] for key in their_parts])
