"""One experiment, worked out by hand, has the same numbers wherever they are shown.

Each seed logs half of its final score at step 500. An interval of 3 seeds is +- 4.3027 sd / sqrt(3).
"""

import csv
import html
import io
import os
import re
import shutil
import subprocess
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

import rlboard
from reports import ReadReport

pytestmark = pytest.mark.slow


class Row(NamedTuple):
    label: str
    seeds: list[float]
    numbers: tuple[float, float, float]
    """The mean, and the ends of its interval."""
    cells: list[str]
    """The score, the interval, the seeds and the verdict, as they are written."""
    curve: list[float]


ROWS = [
    # The sd is 10. A fourth seed is paused at step 500 with 55, and so is only in the curve.
    Row(
        "a_b & 50% <i>",
        [100, 110, 120],
        (110, 85.1586, 134.8414),
        ["110.0", "85.2 to 134.8", "3 (+1 unfinished)", "too close to call"],
        [55, 110],
    ),
    # The failed seed counts as the task's worst value, -30. The sd is sqrt(7900 / 3).
    Row(
        "frail",
        [40, 70, -30],
        (26.6667, -100.8094, 154.1427),
        ["26.7", "-100.8 to 154.1", "3 (1 failed)", "too close to call"],
        [27.5, 55],
    ),
    Row(
        "</style><script>",
        [-10, -20, -30],
        (-20, -44.8414, 4.8414),
        ["-20.0", "-44.8 to 4.84", "3", "behind the best"],
        [-10, -20],
    ),
]
HEADLINE = (
    "a_b & 50% <i> leads with 110.0, but it is too close to call against frail; "
    "the best weights are those of a_b & 50% <i>, seed 0."
)
COLOURS = [(0, 114, 178), (230, 159, 0), (0, 158, 115)]
GRID = (228, 228, 228)


def plain(text):
    return text.replace("\N{MINUS SIGN}", "-")


@pytest.fixture
def get(lab):
    """Makes the experiment, and gives a function that fetches a route for it."""

    def curves(*scores):
        return [{500: score / 2, 1000: score} for score in scores]

    lab.add(*curves(100, 110, 120), name=ROWS[0].label, validation=1)
    lab.add({500: 55}, name=ROWS[0].label, first_seed=3, state="paused")
    lab.add(*curves(40, 70), name="frail", params={"gamma": 0.5})
    lab.add(None, name="frail", params={"gamma": 0.5}, first_seed=2, state="failed")
    lab.add(*curves(-10, -20, -30), name=ROWS[2].label, params={"gamma": 0.9})

    def fetch(route, **options):
        response = lab.server.api.get(route, params={"env": "CartPole-v1", **options})
        assert response.status_code == 200, response.text
        return response

    return fetch


def need(*programs):
    if not all(map(shutil.which, programs)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(programs)}")


def test_the_api_csv_and_frames_have_the_unrounded_numbers(lab, get):
    board = get("/leaderboard").json()
    assert board["boards"][0]["headline"] == HEADLINE
    from_csv = csv.DictReader(io.StringIO(get("/leaderboard", format="csv").text.lstrip("\ufeff")))
    curves = {curve["label"]: curve for curve in get("/curves", by="config").json()["curves"]}
    points = list(
        csv.DictReader(io.StringIO(get("/curves", by="config", format="csv").text.lstrip("\ufeff")))
    )
    runs = rlboard.read_runs(lab.server.data)
    metrics = rlboard.read_metrics(lab.server.data, keys="eval_return").merge(runs[["run_id", "label"]])

    for row, in_json, in_csv in zip(ROWS, board["rows"], from_csv, strict=True):
        for found in (in_json, in_csv):
            assert (found["label"], int(found["n"]), found["verdict"]) == (row.label, 3, row.cells[3])
            numbers = [float(found[name]) for name in ("score", "low", "high")]
            assert numbers == pytest.approx(row.numbers, abs=1e-4)
        assert in_json["seed_scores"] == sorted(row.seeds)
        scores = runs[runs.label == row.label].sort_values("seed").score.dropna()
        assert list(scores) == row.seeds

        assert (curves[row.label]["step"], curves[row.label]["value"]) == ([500, 1000], row.curve)
        assert [float(point["value"]) for point in points if point["label"] == row.label] == row.curve
        assert list(metrics[metrics.label == row.label].groupby("step").value.mean()) == row.curve


def test_the_page_markdown_and_report_write_them_alike(lab, get):
    page, report = lab.source(env="CartPole-v1"), ReadReport(get("/report").text)
    markdown = html.unescape(re.sub(r"\\(.)|\*\*", r"\1", get("/leaderboard", format="markdown").text))
    assert HEADLINE in lab.page(env="CartPole-v1")
    assert HEADLINE in markdown
    assert report.verdicts == [HEADLINE]

    expected = [[row.label, *row.cells] for row in ROWS]
    lines = [plain(line).strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    assert [[cell.strip() for cell in line] for line in lines[2:]] == expected
    assert [list(map(plain, line)) for line in report.table("CartPole-v1, by eval_return")[1:]] == expected

    seeds = report.table("Each run")[1:]
    for row, (group,) in zip(ROWS, lab.rows("group"), strict=True):
        source = re.search(rf'<tr data-key="{group}".*?</tr>', page, re.DOTALL)[0]
        shown = " ".join(plain(html.unescape(re.sub("<[^>]*>", " ", source))).split())
        score, interval, amount, verdict = row.cells
        for text in (row.label, score, interval, *re.findall(r"\d \w+|\d", amount), verdict):
            assert f" {text} " in f" {shown.replace('+', '')} "
        counted = [line for line in seeds if line[0] == row.label and not line[4].startswith("not counted")]
        assert [float(plain(line[2])) for line in counted] == row.seeds


def test_the_compiled_latex_shows_them(get, tmp_path):
    need("pdflatex", "pdftotext")
    table = get("/leaderboard", format="latex").text
    paper = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, text=True)

    def squeezed(text):
        # Without T1 fonts an underscore is drawn as a rule, which has no text.
        return re.sub(r"-\n|[\s_]", "", plain(text))

    for text in (HEADLINE, *("".join([row.label, *row.cells]) for row in ROWS)):
        assert squeezed(text) in squeezed(printed)


def strokes(svg, colour):
    """The heights of the points of each path in a colour, as matplotlib or as cairo writes it."""
    for path in svg.iter():
        declared = (part.partition(":") for part in path.get("style", "").split(";"))
        style = path.attrib | {name.strip(): value.strip() for name, _, value in declared}
        stroke = style.get("stroke", "")
        if stroke.startswith("#"):
            own = tuple(bytes.fromhex(stroke[1:]))
        else:
            own = tuple(round(float(part) * 2.55) for part in re.findall(r"([\d.]+)%", stroke))
        is_line = style.get("stroke-width") == "1.1"
        if path.get("d") and own == colour and (is_line or colour == GRID):
            yield [float(number) for number in re.findall(r"-?[\d.]+", path.get("d"))[1::2]]


def ticks_of(svg):
    """The numbers beside the grid's lines."""
    groups = (group for group in svg.iter() if len(list(strokes(group, GRID))) == 1)
    labels = ("".join(group.itertext()).strip() for group in groups)
    return [float(plain(label)) for label in labels if label]


def drawn_values(svg, ticks):
    """Read each line's values off the y axis."""
    grid = [heights[0] for heights in strokes(svg, GRID)]
    assert len(grid) == len(ticks)
    scale = (ticks[-1] - ticks[0]) / (grid[-1] - grid[0])
    lines = (next(strokes(svg, colour)) for colour in COLOURS)
    return [[ticks[0] + (height - grid[0]) * scale for height in line] for line in lines]


def test_the_lines_of_the_svg_the_pdf_and_the_report_are_at_those_values(get, tmp_path):
    need("pdftocairo", "pdftotext")
    svg = ElementTree.fromstring(get("/curves", by="config", format="svg").content)
    in_report = ReadReport(get("/report").text).root.find(".//svg")
    (tmp_path / "curves.pdf").write_bytes(get("/curves", by="config", format="pdf").content)
    pdf, printed = (
        subprocess.check_output([*command, "curves.pdf", "-"], cwd=tmp_path, text=True)
        for command in (["pdftocairo", "-svg"], ["pdftotext", "-raw"])
    )
    assert {f"{tick:g}" for tick in ticks_of(svg)} <= set(plain(printed).split())
    drawings = [
        (svg, ticks_of(svg), "".join(svg.itertext())),
        (in_report, ticks_of(in_report), "".join(in_report.itertext())),
        (ElementTree.fromstring(pdf), ticks_of(svg), printed),
    ]
    for drawing, ticks, text in drawings:
        assert drawn_values(drawing, ticks) == [pytest.approx(row.curve, abs=0.05) for row in ROWS]
        # The legend is in the order of the colours.
        assert sorted(ROWS, key=lambda row: text.index(row.label)) == ROWS
