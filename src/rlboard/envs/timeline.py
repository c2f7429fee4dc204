"""A trial as a picture: time runs to the right, and each channel and the actions have a row."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_WIDTH, _HEIGHT = 480, 240
_LEFT, _RIGHT, _TOP, _ROW = 76, 468, 30, 44
_BACKGROUND, _LANE, _TEXT, _FAINT = "#ffffff", "#f0f2f5", "#1b2028", "#9ba5b3"
_CHANNELS = (("fixate", "#555555"), ("stimulus 1", "#0072b2"), ("stimulus 2", "#e69f00"))
_COLOUR_BY_SIGN = {1: "#009e73", 0: _FAINT, -1: "#d55e00"}
"""An action's colour, by the sign of its reward."""
_FULL_BAR = 1.25


def draw_trial(
    observations: NDArray[np.float32], history: Sequence[tuple[int, float]], periods: Mapping[str, slice]
) -> NDArray[np.uint8]:
    """Draw a trial up to the present step. `history` has each action so far, with its reward."""
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (_WIDTH, _HEIGHT), _BACKGROUND)
    pen = ImageDraw.Draw(image)
    length = max(period.stop for period in periods.values())
    column = (_RIGHT - _LEFT) / length

    def bar(row: int, step: int, height: float, colour: str) -> None:
        left, floor = _LEFT + step * column, _TOP + (row + 1) * _ROW - 6
        pen.rectangle((left, floor - height * (_ROW - 6), left + max(0, column - 2), floor), colour)

    for row, name in enumerate([*(name for name, _ in _CHANNELS), "action"]):
        top = _TOP + row * _ROW
        pen.rectangle((_LEFT, top, _RIGHT, top + _ROW - 6), _LANE)
        pen.text((10, top + 13), name, _TEXT)
    for step, values in enumerate(observations[:length]):
        for row, ((_, colour), value) in enumerate(zip(_CHANNELS, values, strict=True)):
            bar(row, step, min(max(float(value) / _FULL_BAR, 0), 1), colour)
    for step, (action, reward) in enumerate(history[:length]):
        bar(3, step, 0.6 if action else 0.08, _COLOUR_BY_SIGN[np.sign(reward)])
        if action:
            pen.text((_LEFT + step * column + 2, _TOP + 3 * _ROW + 1), str(action), _TEXT)
    for name, period in periods.items():
        if period.stop > period.start:
            left = _LEFT + period.start * column - 1
            pen.line((left, _TOP - 18, left, _TOP + 4 * _ROW - 6), _FAINT)
            room = (period.stop - period.start) * column - 6
            while period.stop < length and name and pen.textlength(name) > room:
                name = name[:-2] + "." if len(name) > 2 else ""
            # A short last period still has its whole name inside the picture.
            pen.text((min(left + 4, _WIDTH - pen.textlength(name) - 2), _TOP - 18), name, _TEXT)
    pen.text((_LEFT, _HEIGHT - 26), f"return {sum(reward for _, reward in history):.1f}", _TEXT)
    return np.array(image)
