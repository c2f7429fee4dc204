"""The bounds of a box of actions, and how a Gaussian policy's outputs are mapped onto them."""

import math

from rlboard.spec.spaces import SpaceDescription

UNBOUNDED = 1e18
"""A bound at least this large, such as the largest float32, counts as no bound."""
_WIDEST_PLAIN_BOUND, _NARROWEST_PLAIN_RANGE = 3.0, 0.5


def bounds_of(box: SpaceDescription) -> list[tuple[float, float]]:
    """The low and high of each dimension, infinite where there is no real bound."""
    size = math.prod(box["shape"])

    def side(name: str) -> list[float]:
        values = [float(text) for text in box[name]]
        values = [value if abs(value) < UNBOUNDED else math.copysign(math.inf, value) for value in values]
        return values * size if len(values) == 1 else values

    return list(zip(side("low"), side("high"), strict=True))


def is_unbounded(space: SpaceDescription) -> bool:
    """Whether the space is a box in which some dimension lacks a bound."""
    return space["type"] == "box" and any(math.isinf(high - low) for low, high in bounds_of(space))


def centres_and_scales(box: SpaceDescription) -> tuple[list[float], list[float]]:
    """Each dimension's centre and scale, so that `centre + scale * output` maps -1 and 1 to its bounds.

    A dimension that lacks a bound has a scale of 1, and is centred on its value that is nearest to zero.
    """
    centres, scales = [], []
    for low, high in bounds_of(box):
        is_bounded = math.isfinite(high - low)
        centres.append((low + high) / 2 if is_bounded else min(max(0.0, low), high))
        scales.append((high - low) / 2 if is_bounded else 1.0)
    return centres, scales


def rescaling_matters(space: SpaceDescription) -> bool:
    """Whether rescaling would change any action. It would not for a box from -1 to 1."""
    if space["type"] != "box":
        return False
    centres, scales = centres_and_scales(space)
    return any(centres) or any(scale != 1 for scale in scales)


def suits_standard_normal(box: SpaceDescription) -> bool:
    """Whether a new policy, whose actions are about 0 +- 1, explores every dimension as it is.

    That holds for Gymnasium's own tasks, so parameters that were tuned in Stable-Baselines3 carry over.
    """
    for low, high in bounds_of(box):
        if not low <= 0 <= high or high - low < _NARROWEST_PLAIN_RANGE:
            return False
        if math.isfinite(high - low) and max(-low, high) > _WIDEST_PLAIN_BOUND:
            return False
    return True
