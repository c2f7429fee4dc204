"""Users' text stays text in every format of a table."""

import os
import re
import shutil
import subprocess
from html import unescape

import pytest
from markdown_it import MarkdownIt

from rlboard.tables.html import to_html
from rlboard.tables.latex import all_to_latex
from rlboard.tables.markdown import to_markdown
from rlboard.tables.records import rows_table
from rlboard.tables.table import Cell, Column, Table

ASCII_NAMES = [
    "a_b & 50% <i>",
    r"\input{x} \\ a\|b",
    "~^{}#$|",
    "[link](http://x.y) ![a](b) www.x.y",
    "*star* **b** _c_ `d` ~~e~~",
    '--lr 1 --- "q" ,, !` <<',
    "&amp; $x$ :smile:",
    "# heading",
    "- item",
    "1. item",
    "> quote",
]
NAMES = [*ASCII_NAMES, "two\nlines", "λ=0.9 Ω café", "中 🙂"]


def table_of(names, bold=False):
    rows = [[Cell(name, bold=bold), Cell("1")] for name in names]
    return Table([Column(names[0]), Column("n", "number")], rows, names[0], names)


def shown(name):
    return name.replace("\n", r"\n")


@pytest.mark.parametrize("bold", [False, True])
def test_a_markdown_parser_gives_back_the_names(bold):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(to_markdown(table_of(NAMES, bold)))
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for line in inlines for child in line} == {"text", "strong_open", "strong_close"}
    cells = [text for name in NAMES for text in (shown(name), "1")]
    texts = ["".join(child.content for child in line) for line in inlines]
    assert texts == [NAMES[0], NAMES[0], "n", *cells, *map(shown, NAMES)]


def test_html_has_no_tags_but_its_own():
    page = to_html(table_of(NAMES))
    assert "<i>" not in page
    assert list(map(unescape, re.findall('<td class="text">(.*?)</td>', page))) == list(map(shown, NAMES))


def test_a_table_says_how_many_rows_it_leaves_out():
    table = rows_table(["x"], [[-0.5]] * 1002)
    assert (len(table.rows), table.notes) == (1000, ["This shows 1,000 of 1,002 rows."])
    assert table.rows[0] == [Cell("\N{MINUS SIGN}0.5", -0.5)]


def compiled(folder, tables, options):
    """The text of a document with these tables, without spaces. Nothing may stick out of its page."""
    body = all_to_latex(tables)
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\pagestyle{{empty}}"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}", "ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    assert not re.search(
        "Overfull|Float too large|Missing character", (folder / "paper.log").read_text("latin1")
    )
    return "".join(
        subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=folder, text=True).split()
    )


@pytest.mark.slow
def test_latex_compiles_and_prints_every_name_row_and_column(tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex and pdftotext")
    long = rows_table(["name", "x"], [[f"row{number}.", -number] for number in range(300)], "Long")
    wide = rows_table([f"column{number}." for number in range(30)], [["word" * 100, *range(29)]], "Wide")
    text = compiled(tmp_path, [table_of(NAMES), long, wide, Table([], [], "Empty", ["None."])], "onecolumn")
    for name in [*ASCII_NAMES, "two\nlines"]:
        # In a cell and in a note. The typewriter font draws a backtick as an opening quote.
        assert text.replace("\N{LEFT SINGLE QUOTATION MARK}", "`").count(shown(name).replace(" ", "")) >= 2, (
            name
        )
    assert "λ=0.9" in text
    assert "[U+4E2D][U+1F642]" in text
    assert all(f"row{number}.\N{MINUS SIGN}{number}" in text for number in range(1, 300))
    assert all(f"column{number}." in text for number in range(30))
    assert "arecutshort" in text
    assert "a_b&50%<i>" in compiled(tmp_path, [table_of(NAMES[:3], bold=True)] * 60, "twocolumn")
