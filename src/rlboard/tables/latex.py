"""Tables as LaTeX fragments that need only booktabs.

A table is as wide as the line, and its text wraps. TeX cannot break a float or a tabular, so sizes are
estimated here: a long table is cut into blocks of rows, and a wide one into panels of columns.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rlboard.tables.cells import MINUS
from rlboard.tables.latex_text import escape, settable, unbroken_parts
from rlboard.tables.table import Cell, Table

# Widths are in ems of the \small font, and heights in lines.
_CHARACTER = 0.53
_BOLD = 1.16
_SLACK = 0.3
_GAP = 0.9
_COLUMN_WIDTH = 22
_PAGE_WIDTH = 37
_WIDEST_RIGID = 13
_FLOAT_LINES = 42
_BLOCK_LINES = 22
_LONGEST_CELL = 200
_MOST_WAITING_FLOATS = 16

_SETUP = r"\small\setlength{\tabcolsep}{0.45em}\def\_{\texttt{\char95}}"
_NEGATIVE = re.compile(r"(?<=[ (])-(?=\d)")


@dataclass(frozen=True)
class _Measured:
    """A column's place in the table, and its width when wrapped as far as is readable."""

    place: int
    least: float
    wraps: bool
    wanted: float = 0
    """How much more width it could use."""


def _glyph_width(char: str) -> float:
    if char in " .,:;il()[]'":
        return 0.34
    if char in "mwMW":
        return 0.9
    return _CHARACTER if char.isascii() and (char.islower() or char.isdigit() or char in "_-") else 0.8


def _width(text: str, bold: bool = False) -> float:
    return sum(map(_glyph_width, settable(text))) * (_BOLD if bold else 1)


def _measure(table: Table, place: int) -> _Measured:
    column = table.columns[place]
    cells = {(column.title, False), *((row[place].text, row[place].bold) for row in table.rows)}
    natural = max(1, *(_width(text, bold) for text, bold in cells))
    if column.kind != "text" and natural <= _WIDEST_RIGID:
        return _Measured(place, natural, wraps=False)
    unbroken = max(
        _width(part, bold)
        for text, bold in cells
        for word in settable(text).split(" ")
        for part in unbroken_parts(word)
    )
    # Long text gets a wider column, so that its row is not too tall.
    least = max(unbroken, min(natural / 4, _WIDEST_RIGID)) + _SLACK
    return _Measured(place, least, wraps=True, wanted=max(min(natural, _COLUMN_WIDTH) - least, _SLACK))


def _least_width(panel: Sequence[_Measured]) -> float:
    return sum(column.least for column in panel) + _GAP * (len(panel) - 1)


def _panels(table: Table) -> list[list[_Measured]]:
    """Share the columns out among panels that fit a page. Each starts with the first column."""
    if not table.columns:
        return []
    first, *others = (_measure(table, place) for place in range(len(table.columns)))
    panels = [[first]]
    for column in others:
        if len(panels[-1]) > 1 and _least_width([*panels[-1], column]) > _PAGE_WIDTH:
            panels.append([first])
        panels[-1].append(column)
    return panels


def _preamble(panel: Sequence[_Measured]) -> str:
    """The columns' types. Those that wrap share what the others leave of the line."""
    spare = rf"\dimexpr\linewidth-{_least_width(panel):.2f}em\relax"
    wanted = sum(column.wanted for column in panel)

    def wrapping(column: _Measured) -> str:
        share = math.floor(100 * column.wanted / wanted) / 100
        return rf"p{{\dimexpr{column.least:.2f}em+{share}{spare}\relax}}"

    types = [wrapping(column) if column.wraps else "r" for column in panel]
    return r"@{\extracolsep{\fill}}" + "".join(types) + "@{}"


def _line(table: Table, panel: Sequence[_Measured], row: Sequence[Cell]) -> str:
    texts = []
    for column in panel:
        cell = row[column.place]
        text = escape(cell.text, may_break=column.wraps)
        if cell.bold:
            text = rf"\textbf{{\boldmath {text}}}" if MINUS in cell.text else rf"\textbf{{{text}}}"
        if column.wraps:
            is_text = table.columns[column.place].kind == "text"
            text = (r"\raggedright " if is_text else r"\raggedleft ") + text
        texts.append(text)
    return " & ".join(texts) + r" \tabularnewline"


def _height(panel: Sequence[_Measured], row: Sequence[Cell]) -> int:
    widths = ((_width(row[column.place].text), column.least) for column in panel)
    return max(1, *(math.ceil(width / least) for width, least in widths))


def _blocks(table: Table, panel: Sequence[_Measured]) -> list[list[Sequence[Cell]]]:
    blocks: list[list[Sequence[Cell]]] = [[]]
    lines = 0
    for row in table.rows:
        height = _height(panel, row)
        if blocks[-1] and lines + height > _BLOCK_LINES:
            blocks.append([])
            lines = 0
        blocks[-1].append(row)
        lines += height
    return blocks


def _tabular(table: Table, panel: Sequence[_Measured], rows: Sequence[Sequence[Cell]]) -> Iterator[str]:
    yield rf"\noindent\begin{{tabular*}}{{\linewidth}}{{{_preamble(panel)}}}"
    yield r"\toprule"
    yield _line(table, panel, [Cell(column.title) for column in table.columns])
    yield r"\midrule"
    yield from (_line(table, panel, row) for row in rows)
    yield r"\bottomrule"
    yield r"\end{tabular*}\par\smallskip"


def _shortened(table: Table) -> Table:
    """Cut the cells that could be taller than a page, and say so."""
    if all(len(settable(cell.text)) <= _LONGEST_CELL for row in table.rows for cell in row):
        return table

    def shorten(cell: Cell) -> Cell:
        text = settable(cell.text)
        return replace(cell, text=text[:_LONGEST_CELL] + "…") if len(text) > _LONGEST_CELL else cell

    note = f"Cells of over {_LONGEST_CELL} characters are cut short. Markdown and CSV have them whole."
    return replace(table, rows=[list(map(shorten, row)) for row in table.rows], notes=[*table.notes, note])


def _notes(table: Table) -> Iterator[str]:
    for note in table.notes:
        text = escape(_NEGATIVE.sub(MINUS, note), may_break=True)
        yield rf"{{\footnotesize\raggedright\noindent {text}\par}}"


def to_latex(table: Table) -> str:
    """Write a float, or for a table that is too long for one, blocks between which pages can break."""
    table = _shortened(table)
    panels = _panels(table)
    is_wide = any(_least_width(panel) > _COLUMN_WIDTH for panel in panels)
    prose = sum(math.ceil(_width(text) / _COLUMN_WIDTH) for text in (table.caption, *table.notes))
    height = prose + sum(3 + sum(_height(panel, row) for row in table.rows) for panel in panels)
    caption = [rf"\caption{{{escape(table.caption, may_break=True)}}}\smallskip"] if table.caption else []
    lines = [r"% Needs \usepackage{booktabs}."]
    if height <= _FLOAT_LINES:
        kind = "table*" if is_wide else "table"
        if is_wide:
            lines.append("% In a paper with two columns, it spans both.")
        body = [line for panel in panels for line in _tabular(table, panel, table.rows)]
        lines += [rf"\begin{{{kind}}}[tp]", _SETUP, *caption, *body, *_notes(table), rf"\end{{{kind}}}"]
    else:
        lines.append("% It is too long for a float, so it is set in place, in blocks.")
        if is_wide:
            lines.append(r"% In a paper with two columns, put it after \onecolumn.")
        lines += [r"\par\bigskip\begingroup", _SETUP, r"\expandafter\def\csname @captype\endcsname{table}"]
        lines += [rf"\noindent\parbox{{\linewidth}}{{{text}}}\par\nopagebreak" for text in caption]
        for panel in panels:
            for rows in _blocks(table, panel):
                lines += _tabular(table, panel, rows)
        lines += [*_notes(table), r"\endgroup\bigskip"]
    return "\n".join(lines) + "\n"


def all_to_latex(tables: Iterable[Table]) -> str:
    """Write tables one after another."""
    fragments = []
    for place, table in enumerate(tables):
        if place and place % _MOST_WAITING_FLOATS == 0:
            fragments.append("\\clearpage % LaTeX fails if too many floats wait for a page.\n")
        fragments.append(to_latex(table))
    return "\n".join(fragments)
