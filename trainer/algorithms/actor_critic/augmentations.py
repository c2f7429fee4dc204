"""DrAC's eight augmentations.

Each takes images of shape (batch, channels, height, width) with values of 0 to 1, and returns new ones. Every
image gets its own draw, which all the frames of its stack share. Channels that come in threes are RGB frames,
and any others are grey frames.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

# As shares of a side: of Procgen's 64 pixels, a shift of up to 12, and a hole of 7 to 22.
_SHIFT, _HOLE = 12 / 64, (7 / 64, 22 / 64)
_JITTER = 0.4
_LUMA = (0.299, 0.587, 0.114)


def _beside(images: Tensor, values: NDArray[Any]) -> Tensor:
    return torch.as_tensor(
        values, dtype=images.dtype if values.dtype.kind == "f" else None, device=images.device
    )


def _frames(images: Tensor) -> Tensor:
    """Of shape (batch, frames, colours, height, width)."""
    count, channels, height, width = images.shape
    colours = 1 if channels % 3 else 3
    return images.reshape(count, channels // colours, colours, height, width)


def _luma(frames: Tensor) -> Tensor:
    if frames.shape[2] == 1:
        return frames
    red, green, blue = frames.chunk(3, dim=2)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


def crop(images: Tensor, random: Generator) -> Tensor:
    """A window of the same size on the image with its edges drawn out, which is a shift."""

    def places(side: int) -> Tensor:
        most = round(side * _SHIFT)
        shifts = random.integers(-most, most + 1, (len(images), 1))
        return _beside(images, (np.arange(side) + shifts).clip(0, side - 1))

    rows, columns = places(images.shape[2]), places(images.shape[3])
    each = torch.arange(len(images), device=images.device)[:, None, None]
    return images.permute(0, 2, 3, 1)[each, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


def grayscale(images: Tensor, random: Generator) -> Tensor:
    frames = _frames(images)
    return _luma(frames).expand_as(frames).reshape(images.shape)


def _holes(images: Tensor, random: Generator) -> Tensor:
    def spans(side: int) -> NDArray[np.bool_]:
        least, most = (max(1, round(side * each)) for each in _HOLE)
        length = random.integers(least, most + 1, (len(images), 1))
        offset = np.arange(side) - random.integers(side - length + 1)
        return np.asarray((offset >= 0) & (offset < length))

    rows, columns = (_beside(images, spans(side)) for side in images.shape[2:])
    return rows[:, None, :, None] & columns[:, None, None, :]


def cutout(images: Tensor, random: Generator) -> Tensor:
    return images.masked_fill(_holes(images, random), 0)


def cutout_color(images: Tensor, random: Generator) -> Tensor:
    holes, (count, frames, colours, _, _) = _holes(images, random), _frames(images).shape
    paint = np.tile(random.random((count, colours)), frames)
    return torch.where(holes, _beside(images, paint)[:, :, None, None], images)


def flip(images: Tensor, random: Generator) -> Tensor:
    """Half of them, from left to right."""
    return torch.where(_beside(images, random.random((len(images), 1, 1, 1)) < 0.5), images.flip(3), images)


def rotate(images: Tensor, random: Generator) -> Tensor:
    """By quarter turns, or by half turns if they are not square."""
    choices = [0, 1, 2, 3] if images.shape[2] == images.shape[3] else [0, 2]
    turns, result = random.choice(choices, len(images)), images.clone()
    for count in choices[1:]:
        chosen = _beside(images, np.flatnonzero(turns == count))
        result[chosen] = images[chosen].rot90(count, (2, 3))
    return result


def random_conv(images: Tensor, random: Generator) -> Tensor:
    """A 3 x 3 convolution with new Xavier-normal weights (Lee et al. 2020). Its values may leave 0 to 1."""
    frames = _frames(images)
    count, stack, colours, height, width = frames.shape
    weights = _beside(
        images, random.normal(0, math.sqrt(1 / (9 * colours)), (count * colours, colours, 3, 3))
    )
    side_by_side = frames.transpose(0, 1).reshape(stack, count * colours, height, width)
    result = functional.conv2d(side_by_side, weights, padding=1, groups=count)
    return result.reshape(stack, count, colours, height, width).transpose(0, 1).reshape(images.shape)


def color_jitter(images: Tensor, random: Generator) -> Tensor:
    """Brightness, contrast and saturation by up to 40%, and any hue."""
    factors = random.uniform(1 - _JITTER, 1 + _JITTER, (3, len(images), 1, 1, 1, 1))
    brightness, contrast, saturation = _beside(images, factors)
    frames = (_frames(images) * brightness).clamp(0, 1)
    frames = _luma(frames).mean(dim=(1, 2, 3, 4), keepdim=True).lerp(frames, contrast).clamp(0, 1)
    if frames.shape[2] == 3:
        frames = _luma(frames).lerp(frames, saturation)
        # A turn of the colour cube about its grey diagonal.
        angle = _beside(images, random.uniform(-math.pi, math.pi, factors.shape[1:]))
        grey, across = (
            frames.mean(dim=2, keepdim=True),
            (frames.roll(1, 2) - frames.roll(-1, 2)) / math.sqrt(3),
        )
        frames = (grey + angle.cos() * (frames - grey) + angle.sin() * across).clamp(0, 1)
    return frames.reshape(images.shape)


AUGMENTATIONS: dict[str, Callable[[Tensor, Generator], Tensor]] = {
    "crop": crop,
    "grayscale": grayscale,
    "cutout": cutout,
    "cutout-color": cutout_color,
    "flip": flip,
    "rotate": rotate,
    "random-conv": random_conv,
    "color-jitter": color_jitter,
}
