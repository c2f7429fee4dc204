"""How figures look: sizes of type, and colours, dashes and markers that also tell lines apart in grey."""

from typing import Any

import matplotlib

SMALL, NORMAL = 7, 8
"""Sizes of type, in points."""
INK, MUTED, GRID = "#111111", "#555555", "#e4e4e4"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#b8a800")
"""Those of `static/style.css`."""
_DASHES = ("solid", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 2.2)))
_MARKERS = ("o", "s", "^", "D", "v", "X", "P", "<", ">", "*", "p")
_LEVEL_DASHES = ((0, (9, 3)), (0, (9, 2, 2, 2)), (0, (2, 4)), (0, (9, 2, 2, 2, 2, 2)), "solid", (0, (5, 6)))


def line_style(number: int) -> dict[str, Any]:
    """The look of the line with this place in the legend. No two of the first 55 share dash and marker."""
    colour = COLOURS[number % len(COLOURS)]
    is_hollow = number // len(COLOURS) % 2
    return {
        "color": colour,
        "linestyle": _DASHES[number % len(_DASHES)],
        "linewidth": 1.1,
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 3.4,
        "markeredgewidth": 0.6,
        "markerfacecolor": "white" if is_hollow else colour,
    }


def level_style(number: int) -> dict[str, Any]:
    return {"color": INK, "linestyle": _LEVEL_DASHES[number % len(_LEVEL_DASHES)], "linewidth": 0.6}


def settings() -> dict[Any, Any]:
    """Every one of matplotlib's settings, so that none comes from the user's matplotlibrc."""
    defaults = {
        name: matplotlib.rcParamsDefault[name] for name in matplotlib.rcParamsDefault if name != "backend"
    }
    ticks = {"labelsize": SMALL, "color": MUTED, "labelcolor": INK, "major.size": 2.5, "major.pad": 2}
    ticks |= {"major.width": 0.5, "minor.size": 1.2, "minor.width": 0.4}
    return {
        **defaults,
        **{f"{axis}tick.{name}": value for axis in "xy" for name, value in ticks.items()},
        "font.size": SMALL,
        "text.color": INK,
        "text.parse_math": False,
        "axes.axisbelow": True,
        "axes.edgecolor": MUTED,
        "axes.linewidth": 0.5,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.xmargin": 0.02,
        "grid.color": GRID,
        "grid.linewidth": 0.4,
        # TrueType. Many publishers refuse the default, Type 3.
        "pdf.fonttype": 42,
        "svg.fonttype": "none",
        "svg.hashsalt": "rlboard",
    }
