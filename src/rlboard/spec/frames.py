"""Which observations are images, and the sizes of a convolutional network over them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rlboard.spec.spaces import SpaceDescription

_LEAST_SIDE = 4
# A CPU is fastest while a layer's outputs for the whole chunk stay in its cache. A GPU wants to be kept busy.
_CHUNK_FLOATS, _GPU_CHUNK_FLOATS = 2**21, 2**27


class FrameLayout(NamedTuple):
    """How an observation holds its images: `stack` of them, with `depth` adjacent values for a pixel."""

    stack: int
    height: int
    width: int
    depth: int

    @property
    def channels(self) -> int:
        return self.stack * self.depth


def layout_of(shape: Sequence[int]) -> FrameLayout:
    """Work out an observation's layout. Of three axes, the shorter of the outer two is the channels."""
    match tuple(shape):
        case (height, width):
            return FrameLayout(1, height, width, 1)
        case (first, middle, last):
            return (
                FrameLayout(first, middle, last, 1) if first < last else FrameLayout(1, first, middle, last)
            )
        case (stack, height, width, depth) if depth <= height:
            return FrameLayout(stack, height, width, depth)
        case (stack, depth, height, width):
            return FrameLayout(stack * depth, height, width, 1)
    raise ValueError(f"an image has two to four axes, not {len(shape)}")


def why_no_image(space: SpaceDescription) -> str | None:
    """Describe the observations if they are not images. Returns None if they are."""
    if space["type"] != "box":
        return f"{space['type']} observations"
    shape = tuple(space["shape"])
    if not 2 <= len(shape) <= 4 or min(layout_of(shape)[1:3]) < _LEAST_SIDE:
        return f"observations of shape {shape}"
    return None if space["dtype"] == "uint8" else f"{space['dtype']} observations"


def stage_areas(layout: FrameLayout, stages: int) -> list[int]:
    """The number of pixels in the image, and after each stage that halves its sides."""
    return [math.ceil(layout.height / 2**n) * math.ceil(layout.width / 2**n) for n in range(stages + 1)]


def chunk_size(widest_layer: int, on_gpu: bool = False) -> int:
    """How many frames the network takes at once. Larger batches are split, and their gradients added."""
    return max(1, (_GPU_CHUNK_FLOATS if on_gpu else _CHUNK_FLOATS) // widest_layer)
