"""What the environments that show pixels share: checking their arguments, levels, and stacks of frames."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from rlboard.errors import InvalidInput

ALL_LEVELS = 2**31 - 1

Frame = NDArray[np.uint8]
Info = dict[str, Any]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Check that the argument `name` is an integer from `least` to `most`, and return it."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        cause = f"should be a whole number from {least} to {most:,}, got {value!r}"
        raise InvalidInput(f"env_kwargs.{name}", cause)
    return int(value)


def boolean(name: str, value: Any) -> bool:
    """Check that the argument `name` is true or false, and return it."""
    if not isinstance(value, bool):
        raise InvalidInput(f"env_kwargs.{name}", f"should be true or false, got {value!r}")
    return value


def array_render_mode(render_mode: str | None) -> str | None:
    """Check that `render_mode` is `rgb_array` or None, and return it."""
    if render_mode not in (None, "rgb_array"):
        raise InvalidInput("render_mode", f"should be 'rgb_array' or None, got {render_mode!r}")
    return render_mode


def level_range(start_level: Any, num_levels: Any) -> range:
    """The levels to draw episodes from. As in Procgen, 0 levels means all, whatever `start_level` is."""
    start = whole_number("start_level", start_level, 0, ALL_LEVELS - 1)
    count = whole_number("num_levels", num_levels, 0, ALL_LEVELS - start)
    return range(start, start + count) if count else range(ALL_LEVELS)


class FrameStack:
    """The last frames, oldest first along the first axis. An episode starts with copies of its first one."""

    def __init__(self, count: Any, channels: int, size: Any) -> None:
        self._count = whole_number("frame_stack", count, 1, 16)
        self.size = whole_number("size", size, 8, 512)
        self.space = spaces.Box(0, 255, (self._count * channels, self.size, self.size), np.uint8)
        self._frames: Frame = np.zeros(self.space.shape, np.uint8)

    def start(self, frame: Frame) -> Frame:
        self._frames = np.concatenate([frame] * self._count)
        return self._frames.copy()

    def push(self, frame: Frame) -> Frame:
        self._frames = np.concatenate([self._frames[len(frame) :], frame])
        return self._frames.copy()
