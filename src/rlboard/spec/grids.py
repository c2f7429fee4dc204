"""How the model `cnn` reads an observation: which of its parts are grids, and the convolutions over each."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rlboard.spec.frames import FrameLayout
from rlboard.spec.spaces import SpaceDescription, flat_size

ChannelsAxis = Literal["auto", "first", "last"]

_LARGEST_SCALE = 255


class Grid(NamedTuple):
    """A part of the observation that goes through convolutions."""

    start: int
    """Where its values begin in the flattened observation."""
    layout: FrameLayout
    scale: float
    """What its values are divided by."""

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.layout)


class Window(NamedTuple):
    """How a convolution moves along one axis."""

    kernel: int
    stride: int
    padding: int
    outputs: int
    """The length of the axis afterwards."""


def window_for(side: int) -> Window:
    """The window for an axis of that length. It leaves no cell out.

    A picture shrinks as in the network of Mnih et al. (2015), and a tiny board is padded to keep its size.
    """
    if side <= 4:
        return Window(kernel=3, stride=1, padding=1, outputs=side)
    if side <= 12:
        return Window(kernel=3, stride=1, padding=0, outputs=side - 2)
    stride = 2 if side <= 48 else 4
    kernel = 2 * stride
    padding = math.ceil(-side % stride / 2)
    return Window(kernel, stride, padding, (side + 2 * padding - kernel) // stride + 1)


def windows_of(layout: FrameLayout, layers: int) -> list[tuple[Window, Window]]:
    """Each convolution's windows, down the grid and across it."""
    height, width = layout.height, layout.width
    windows = []
    for _ in range(layers):
        down, across = window_for(height), window_for(width)
        windows.append((down, across))
        height, width = down.outputs, across.outputs
    return windows


def _channels_come_first(first: int, middle: int, last: int) -> bool:
    """If two neighbouring axes form a square, the third is the channels. Otherwise the shorter end is."""
    if first == middle or middle == last:
        return first != middle
    return first < last


def _layout(part: SpaceDescription, channels_axis: ChannelsAxis) -> FrameLayout | None:
    """The layout of a part of the observation, or None if it is no grid."""
    if part["type"] not in ("box", "multi_binary") or not 2 <= len(part["shape"]) <= 4:
        return None
    if len(part["shape"]) == 2:
        layout = FrameLayout(1, part["shape"][0], part["shape"][1], 1)
    else:
        *stack, first, middle, last = part["shape"]
        if channels_axis == "first" or (
            channels_axis == "auto" and _channels_come_first(first, middle, last)
        ):
            layout = FrameLayout(math.prod(stack) * first, middle, last, 1)
        else:
            layout = FrameLayout(math.prod(stack), first, middle, last)
    return layout if layout.height * layout.width > 1 and layout.channels else None


def _scale(part: SpaceDescription) -> float:
    """A grid's largest bound, such as an image's 255. A wider bound usually means only "any number"."""
    largest = max(
        (abs(float(bound)) for side in ("low", "high") for bound in part.get(side, ())), default=1.0
    )
    return largest if 1 < largest <= _LARGEST_SCALE else 1.0


def _parts(space: SpaceDescription) -> Iterator[SpaceDescription]:
    """The spaces inside any `Dict` and `Tuple`, in the order in which they are flattened."""
    if "parts" not in space:
        yield space
    for part in space.get("parts", ()):
        yield from _parts(part)


def grids_of(space: SpaceDescription, channels_axis: ChannelsAxis = "auto") -> list[Grid]:
    """The grids of an observation: each `Box` or `MultiBinary` in it that has two to four axes."""
    grids, start = [], 0
    for part in _parts(space):
        if layout := _layout(part, channels_axis):
            grids.append(Grid(start, layout, _scale(part)))
        start += flat_size(part) or 0
    return grids


def spans_between(grids: list[Grid], inputs: int) -> list[tuple[int, int]]:
    """The start and stop of each stretch of the flattened observation that belongs to no grid."""
    starts, stops = [0, *(grid.stop for grid in grids)], [*(grid.start for grid in grids), inputs]
    return [(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]


def why_no_grid(space: SpaceDescription) -> str | None:
    """Describe the observations if they hold no grid. Returns None if they hold one."""
    if grids_of(space):
        return None
    if "shape" in space:
        return f"observations of shape {tuple(space['shape'])}"
    return f"{space['type']} observations{' with no such part' if 'parts' in space else ''}"


def arrangement_of(space: SpaceDescription) -> list[object]:
    """The shape of each part. A network for one space can read another only if these are equal."""
    return [part.get("shape", flat_size(part)) for part in _parts(space)]


def holds_only_bytes(space: SpaceDescription) -> bool:
    """Whether every value of a flattened observation fits in a byte, as flags and one-hot values do."""
    return all(part.get("dtype", "bool") in ("bool", "uint8") for part in _parts(space))
