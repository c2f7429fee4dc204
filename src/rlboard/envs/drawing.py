"""Flat shapes drawn into an array, which needs no screen, and a window to show the array in."""

import math

import numpy as np
from numpy.typing import NDArray

from rlboard.errors import RlboardError
from rlboard.installing import pip_command

Colour = tuple[int, int, int]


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
