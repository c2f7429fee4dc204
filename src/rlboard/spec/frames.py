"""Which observations are images, and the sizes of a convolutional network over them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rlboard.spec.spaces import SpaceDescription

_LEAST_SIDE = 4
# A CPU is fastest while a layer's outputs for the whole chunk stay in its cache. A GPU wants to be kept busy.
_CHUNK_FLOATS, _GPU_CHUNK_FLOATS = 2**21, 2**27


class Layout(NamedTuple):
    """An observation as `stack` pictures, each with `depth` values side by side for a pixel."""

    stack: int
    height: int
    width: int
    depth: int

    @property
    def channels(self) -> int:
        return self.stack * self.depth


def layout_of(shape: Sequence[int]) -> Layout:
    """With three axes, the channels are the shorter of the first and the last."""
    match tuple(shape):
        case (height, width):
            return Layout(1, height, width, 1)
        case (first, middle, last):
            return Layout(first, middle, last, 1) if first < last else Layout(1, first, middle, last)
        case (stack, height, width, depth) if depth <= height:
            return Layout(stack, height, width, depth)
        case (stack, depth, height, width):
            return Layout(stack * depth, height, width, 1)
    raise ValueError(f"an image has two to four axes, not {len(shape)}")


def why_no_image(space: SpaceDescription) -> str | None:
    if space["type"] != "box":
        return f"{space['type']} observations"
    shape = tuple(space["shape"])
    if not 2 <= len(shape) <= 4 or min(layout_of(shape)[1:3]) < _LEAST_SIDE:
        return f"observations of shape {shape}"
    return None if space["dtype"] == "uint8" else f"{space['dtype']} observations"


def stage_areas(layout: Layout, stages: int) -> list[int]:
    """Pixels in the image, and after each stage, which halves its sides."""
    return [math.ceil(layout.height / 2**n) * math.ceil(layout.width / 2**n) for n in range(stages + 1)]


def chunk_size(layout: Layout, channels: Sequence[int], on_gpu: bool = False) -> int:
    """Frames that go through the network together. Larger batches are split, and their gradients added."""
    widest = max(
        area * each for area, each in zip(stage_areas(layout, len(channels)), channels, strict=False)
    )
    return max(1, (_GPU_CHUNK_FLOATS if on_gpu else _CHUNK_FLOATS) // widest)
