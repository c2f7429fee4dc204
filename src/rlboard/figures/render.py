"""Renders a `Figure` as SVG or PDF. The same figure always gives the same bytes."""

import hashlib
import io
import logging
import threading
from typing import Any

from rlboard.figures.figure import Figure
from rlboard.figures.options import COLUMN_WIDTH, FigureFormat, checked_width
from rlboard.figures.svg import finish_svg, printable

# matplotlib's settings and font objects belong to the whole process, so one figure is drawn at a time.
_LOCK = threading.Lock()


def _load_matplotlib() -> None:
    """Import matplotlib without its complaints about an unwritable home folder or a faulty matplotlibrc.

    Neither changes a figure: it then keeps its cache in a temporary folder, and its settings are not used.
    """
    log = logging.getLogger("matplotlib")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        import matplotlib.figure  # noqa: F401
    finally:
        log.setLevel(level)


def _draw(figure: Figure, format: FigureFormat, width: float) -> bytes:
    checked_width(width)
    metadata: dict[str, Any] = {"Creator": None, "Date": None, "Format": None, "Type": None}
    if format == "pdf":
        metadata = {"Title": printable(figure.title), "Creator": "rlboard", "CreationDate": None}
    with _LOCK:
        _load_matplotlib()
        import matplotlib

        from rlboard.figures.layout import lay_out
        from rlboard.figures.lettering import Lettering
        from rlboard.figures.styles import settings

        file = io.BytesIO()
        with matplotlib.rc_context(settings()):
            lay_out(figure, width, Lettering(format)).savefig(file, format=format, metadata=metadata)
    return file.getvalue()


def inline_svg(figure: Figure, id_prefix: str, width: float = COLUMN_WIDTH) -> str:
    """An `<svg>` element for an HTML page. All of its ids start with `id_prefix`. `width` is in inches."""
    return finish_svg(_draw(figure, "svg", width), figure, id_prefix)


def render(figure: Figure, format: FigureFormat, width: float = COLUMN_WIDTH) -> bytes:
    """The content of an SVG or a PDF file. `width` is in inches, and the height follows from the content."""
    drawn = _draw(figure, format, width)
    if format == "pdf":
        return drawn
    # So that the ids of two files do not clash if a user pastes both into one page.
    id_prefix = f"figure-{hashlib.sha256(drawn).hexdigest()[:6]}"
    return f'<?xml version="1.0" encoding="utf-8"?>\n{finish_svg(drawn, figure, id_prefix)}\n'.encode()
