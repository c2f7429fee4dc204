"""Encoding frames as a GIF that plays at their real speed, within limits on memory and file size."""

import io
import math
import zlib
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

FASTEST_RATE = 34
"""The most frames a second. Browsers slow down a GIF whose delays are under 20 ms."""
END_PAUSE_MS = 500
_TALLEST = 1.5
"""The limit on height, as a multiple of the limit on width."""
_PALETTE_FRAMES = 12
_LONGEST_MS = 600_000


@dataclass(frozen=True)
class Gif:
    """An encoded GIF, with its size and duration."""

    data: bytes
    frames: int
    width: int
    height: int
    seconds: float


class GifBuilder:
    """Collects every `stride`-th frame. When full, it drops every other one and doubles the stride."""

    def __init__(self, rate: float, max_frames: int, max_width: int) -> None:
        self._rate, self._max_frames, self._max_width = rate, max_frames, max_width
        self._stride = math.ceil(rate / FASTEST_RATE)
        self._frames: dict[int, bytes] = {}
        self._size: tuple[int, int] | None = None
        self._zoom = 1

    def wants(self, step: int) -> bool:
        """Whether this step's frame would be kept."""
        return step % self._stride == 0

    def add(self, step: int, pixels: NDArray[np.uint8]) -> None:
        """Add a step's frame. The newest is always kept, so that the GIF ends as the episode did."""
        image = Image.fromarray(pixels).convert("RGB")
        if self._size is None:
            scale = self._max_width * min(1 / image.width, _TALLEST / image.height)
            # A whole number, so that each pixel becomes a sharp square.
            self._zoom = max(1, int(scale + 1e-9))
            scale = min(scale, 1)
            self._size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        if self._frames and not self.wants(newest := max(self._frames)):
            del self._frames[newest]
        self._frames[step] = zlib.compress(image.resize(self._size, Image.Resampling.BOX).tobytes(), 1)
        while len(self._frames) > self._max_frames:
            self._halve()

    def _halve(self) -> None:
        self._stride *= 2
        newest = max(self._frames)
        self._frames = {at: frame for at, frame in self._frames.items() if self.wants(at) or at == newest}

    def _image(self, step: int) -> Image.Image:
        assert self._size
        return Image.frombytes("RGB", self._size, zlib.decompress(self._frames[step]))

    def _palette(self) -> Image.Image:
        """One palette for all frames, so that nothing flickers and still areas cost no bytes."""
        steps = list(self._frames)
        chosen = {steps[round(index)] for index in np.linspace(0, len(steps) - 1, _PALETTE_FRAMES)}
        skip = 2 if self._zoom == 1 else 1
        sample = np.concatenate([np.asarray(self._image(step))[::skip, ::skip] for step in sorted(chosen)])
        # One entry is left for "as in the frame before".
        return Image.fromarray(sample).quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)

    def _encode(self, palette: Image.Image) -> Gif:
        assert self._size
        size = self._size[0] * self._zoom, self._size[1] * self._zoom
        images = (
            self._image(step).quantize(palette=palette, dither=Image.Dither.NONE).resize(size)
            for step in self._frames
        )
        # A GIF counts in hundredths of a second. Rounding the times, not the delays, keeps the speed.
        starts = [10 * round(100 * step / self._rate) for step in self._frames]
        delays = [min(max(20, end - start), _LONGEST_MS) for start, end in pairwise(starts)] + [END_PAUSE_MS]
        file = io.BytesIO()
        next(images).save(file, "GIF", save_all=True, append_images=images, duration=delays, loop=0)
        return Gif(file.getvalue(), len(delays), *size, sum(delays) / 1000)

    def finish(self, max_bytes: int) -> Gif:
        """Encode the GIF, dropping frames until it fits. The first and last are kept whatever their size."""
        palette = self._palette()
        while len((gif := self._encode(palette)).data) > max_bytes and gif.frames > 2:
            while len(self._frames) > max(2, gif.frames * max_bytes / len(gif.data)):
                self._halve()
        return gif
