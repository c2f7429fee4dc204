"""Measures and wraps text, and finds a font for each of its characters."""

from functools import cache
from pathlib import Path

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from rlboard.figures.options import FigureFormat
from rlboard.figures.svg import printable

_FONT = "DejaVu Sans"
"""It comes with matplotlib."""
_PLACEHOLDERS = "Last Resort High-Efficiency"
"""matplotlib's font with a box for every character. If it is named, using it raises no warning."""


@cache
def _characters_of(family: str) -> frozenset[int]:
    try:
        path = findfont(FontProperties(family=[family]), fallback_to_default=False)
        font = get_font(path)
    except (OSError, RuntimeError, ValueError):
        return frozenset()
    is_embeddable = font.scalable and Path(path).suffix.lower() in (".ttf", ".ttc")
    return frozenset(font.get_charmap()) if is_embeddable else frozenset()


@cache
def _installed_families() -> list[str]:
    regular = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    # TeX's fonts have symbols in the places of letters.
    return sorted(name for name in regular - {_PLACEHOLDERS} if not name.startswith("cm"))


class Lettering:
    """The text of one figure.

    An SVG holds any character, and its viewer finds the font. A PDF embeds its fonts, so there a character
    that no installed font has is written as its code, such as `[U+5B66]`.
    """

    def __init__(self, format: FigureFormat) -> None:
        self._embeds_fonts = format == "pdf"
        self._families = [_FONT] if self._embeds_fonts else [_FONT, _PLACEHOLDERS]
        self.has_written_codes = False

    def font(self, size: float) -> FontProperties:
        return FontProperties(family=list(self._families), size=size)

    def _drawable(self, character: str) -> str:
        if not self._embeds_fonts or any(ord(character) in _characters_of(name) for name in self._families):
            return character
        for family in _installed_families():
            if ord(character) in _characters_of(family):
                self._families.append(family)
                return character
        self.has_written_codes = True
        return f"[U+{ord(character):04X}]"

    def width(self, text: str, size: float) -> float:
        """The width in points of a line that `wrap` gave."""
        return float(text_to_path.get_text_width_height_descent(text, self.font(size), ismath=False)[0])

    def _fitting(self, text: str, size: float, room: float) -> int:
        """How many characters fit in `room` points. It is at least one."""
        fewest, most = 1, min(len(text), int(room / size * 4))
        if self.width(text[:most], size) <= room:
            return most
        while fewest < most:
            middle = (fewest + most + 1) // 2
            if self.width(text[:middle], size) <= room:
                fewest = middle
            else:
                most = middle - 1
        return fewest

    def wrap(self, text: str, size: float, room: float) -> list[str]:
        """Break text into lines of at most `room` points, at spaces where it can."""
        rest = "".join(map(self._drawable, printable(text)))
        lines = []
        while rest:
            end = self._fitting(rest, size, room)
            if end < len(rest) and (space := rest.rfind(" ", end // 3, end + 1)) > 0:
                end = space
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
        return lines
