"""Rendering the built-in environments: Tennis's shapes and window, and a cognitive trial's timeline."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rlboard.errors import RlboardError
from rlboard.installing import pip_command

Colour = tuple[int, int, int]

# The layout and colours of a trial's timeline.
_WIDTH, _HEIGHT = 480, 240
_LEFT, _RIGHT, _TOP, _ROW = 76, 468, 30, 44
_BACKGROUND, _LANE, _TEXT, _FAINT = "#ffffff", "#f0f2f5", "#1b2028", "#9ba5b3"
_CHANNELS = (("fixate", "#555555"), ("stimulus 1", "#0072b2"), ("stimulus 2", "#e69f00"))
_COLOUR_BY_SIGN = {1: "#009e73", 0: _FAINT, -1: "#d55e00"}
"""An action's colour, by the sign of its reward."""
_FULL_BAR = 1.25


class Canvas:
    """An RGB image to draw on, in the scene's own coordinates, with y upward."""

    def __init__(
        self, left: float, right: float, bottom: float, top: float, pixels_per_unit: int, colour: Colour
    ) -> None:
        self._x = np.arange(left, right, 1 / pixels_per_unit)[np.newaxis]
        self._y = np.arange(top, bottom, -1 / pixels_per_unit)[:, np.newaxis]
        self.pixels: NDArray[np.uint8] = np.full((self._y.size, self._x.size, 3), colour, np.uint8)

    def rectangle(self, left: float, right: float, bottom: float, top: float, colour: Colour) -> None:
        self.pixels[(left <= self._x) & (self._x <= right) & (bottom <= self._y) & (self._y <= top)] = colour

    def ellipse(self, x: float, y: float, long: float, short: float, angle: float, colour: Colour) -> None:
        dx, dy, cos, sin = self._x - x, self._y - y, math.cos(angle), math.sin(angle)
        self.pixels[((dx * cos + dy * sin) / long) ** 2 + ((dy * cos - dx * sin) / short) ** 2 <= 1] = colour


class Window:
    """A pygame window for `render_mode="human"`, which shows frames at the environment's speed."""

    def __init__(self, title: str, frames_per_second: int) -> None:
        try:
            import pygame
        except ImportError as error:
            raise RlboardError(f"render_mode='human' needs pygame; run {pip_command('pygame-ce')}") from error
        self._pygame, self._title, self._rate = pygame, title, frames_per_second
        self._clock = pygame.time.Clock()

    def show(self, pixels: NDArray[np.uint8]) -> None:
        pygame, columns = self._pygame, pixels.swapaxes(0, 1)
        screen = pygame.display.get_surface() or pygame.display.set_mode(columns.shape[:2])
        pygame.display.set_caption(self._title)
        pygame.surfarray.blit_array(screen, columns)
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._rate)

    def close(self) -> None:
        self._pygame.display.quit()


def draw_trial(
    observations: NDArray[np.float32], history: Sequence[tuple[int, float]], periods: Mapping[str, slice]
) -> NDArray[np.uint8]:
    """Draw a trial so far. Time runs to the right, and each channel and the actions have a row.

    `history` has each action with its reward.
    """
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
