"""What the environments that show pixels share: checking their arguments, levels, and stacks of frames."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.errors import InvalidInput

ALL_LEVELS = 2**31 - 1


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        cause = f"should be a whole number from {least} to {most:,}, got {value!r}"
        raise InvalidInput(f"env_kwargs.{name}", cause)
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"env_kwargs.{name}", f"should be true or false, got {value!r}")
    return value


def drawing_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, "rgb_array"):
        raise InvalidInput("render_mode", f"should be 'rgb_array' or None, got {render_mode!r}")
    return render_mode


def level_range(start_level: Any, num_levels: Any) -> range:
    """As in Procgen, a `num_levels` of 0 means all levels, whatever `start_level` is."""
    start = whole("start_level", start_level, 0, ALL_LEVELS - 1)
    count = whole("num_levels", num_levels, 0, ALL_LEVELS - start)
    return range(start, start + count) if count else range(ALL_LEVELS)


class FrameStack:
    """The last frames, oldest first along the first axis. An episode starts with copies of its first one."""

    def __init__(self, count: Any, planes: int, size: Any) -> None:
        self._count, self.size = whole("frame_stack", count, 1, 16), whole("size", size, 8, 512)
        self.space = spaces.Box(0, 255, (self._count * planes, self.size, self.size), np.uint8)
        self._frames: NDArray[np.uint8] = np.zeros(self.space.shape, np.uint8)

    def start(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        self._frames = np.concatenate([frame] * self._count)
        return self._frames.copy()

    def push(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        self._frames = np.concatenate([self._frames[len(frame) :], frame])
        return self._frames.copy()
