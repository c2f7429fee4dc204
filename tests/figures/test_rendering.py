"""A `Figure` as SVG and PDF: text stays text, nothing is cut off, and the bytes depend on nothing else."""

import math
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rlboard.figures.figure import Estimate, Figure, IntervalPanel, Level, Line, LinePanel
from rlboard.figures.render import inline_svg, render

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")]

NAMES = ["a_b & 50% <i>", "$x^{$", "_hidden", "学習", "</svg><script>"]


def figure_of(*lines, **options):
    return Figure("Title <b>", [LinePanel(title="T", x_label="steps", y_label="y", lines=lines, **options)])


def named(*names):
    return figure_of(*(Line(name, [1, 2], [1, 3], ([0, 2], [2, 4])) for name in names))


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_names_stay_text_in_an_svg_whose_ids_are_its_own():
    svg = inline_svg(named(*NAMES, "bell\x07\ud800"), "one")
    assert texts(svg)[-6:] == [*NAMES, "bell\ufffd\ufffd"]
    root = ElementTree.fromstring(svg)
    assert (root.get("width"), root.findtext("{*}title")) == ("237.6pt", "Title <b>")
    assert not re.search("<(script|style|image)", svg)
    ids = re.findall(r' id="([^"]*)"', svg)
    assert len(set(ids)) == len(ids)
    assert all(id_.startswith("one-") for id_ in ids)
    assert set(re.findall(r'(?:href="|url\()#([^")]*)', svg)) <= set(ids)


def test_a_pdf_has_truetype_fonts_and_no_picture_or_date():
    pdf = render(named(*NAMES), "pdf")
    assert b"/CIDFontType2" in pdf
    assert not re.search(b"/Type3|/Subtype /Image|/CreationDate", pdf)


def test_all_text_is_on_the_page_and_clear_of_the_data():
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from rlboard.figures.layout import lay_out
    from rlboard.figures.lettering import Lettering
    from rlboard.figures.styles import settings

    estimates = IntervalPanel(
        title="T", x_label="x", estimates=[Estimate("W" * 90, -1234, None, None, "tie")]
    )
    figure = Figure("T", [estimates, *named("W" * 90, "long name " * 9, "a", "b").panels], ["note " * 40])
    with matplotlib.rc_context(settings()):
        drawing = lay_out(figure, 3.3, Lettering("pdf"))
        drawing.set_dpi(720)
        renderer = FigureCanvasAgg(drawing).get_renderer()
        for text in drawing.texts:
            box = text.get_window_extent(renderer)
            assert all(drawing.bbox.contains(*corner) for corner in box.corners()), text
            assert not any(box.overlaps(axes.bbox) for axes in drawing.axes), text


@pytest.mark.parametrize(
    ("values", "log"),
    [
        ([0, 0], True),
        ([-1e308, 1e308], False),
        ([5e-324, 1], True),
        ([-500, 20], True),
        ([math.nan, 1], False),
    ],
)
def test_any_values_can_be_drawn(values, log):
    figure = figure_of(Line("a", [1, 2], values), levels=[Level("random", values[1])], log=log)
    assert texts(inline_svg(figure, "a"))[-2:] == ["a", "random"]


def test_the_bytes_are_the_same_in_threads_and_with_any_matplotlibrc_or_home(tmp_path):
    figure = named("a", "b")
    with ThreadPoolExecutor(2) as pool:
        svg, pdf = pool.map(render, [figure, figure], ["svg", "pdf"])
    (tmp_path / "matplotlibrc").write_text(
        "text.usetex: True\nlines.linewidth: 9\nsavefig.bbox: tight\nbad: 1\n"
    )
    (tmp_path / "file").touch()
    code = "from rlboard.figures.figure import *; from rlboard.figures.render import render\n"
    code += f"figure = {figure!r}\n"
    code += "for kind in ('svg', 'pdf'): open(kind, 'wb').write(render(figure, kind))"
    env = os.environ | {"MPLCONFIGDIR": str(tmp_path / "file" / "unwritable")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, check=True
    )
    assert done.stderr == b""
    assert [(tmp_path / kind).read_bytes() for kind in ("svg", "pdf")] == [svg, pdf]


def test_the_colours_are_the_dashboards():
    from rlboard.figures.styles import COLOURS

    sheets = "".join(path.read_text() for path in (Path(__file__).parents[2] / "static").glob("*.css"))
    assert all(f"--colour-{place}: {colour}" in sheets for place, colour in enumerate(COLOURS))
