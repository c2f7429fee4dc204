"""Tables as GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from rlboard.tables.table import Cell, Table, visible

_MARKUP = re.compile(
    r"""
    [\\`*\[\]<>|&~$@]
    | (?<![^\W_])_ | _(?![^\W_])    # Between letters or digits, an underscore is plain.
    | :(?=\S) | (?<=www)\.          # Bare links, and emoji by name.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STARTS_BLOCK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=#]))")
_WIDEST_PADDING = 40


def escape(text: str) -> str:
    """Write text so that a Markdown parser gives back the same text."""
    return _MARKUP.sub(r"\\\g<0>", visible(text).strip())


def _paragraph(text: str) -> str:
    """Escape text that starts a line, where it could also open a list or a heading."""
    return _STARTS_BLOCK.sub(r"\g<0>\\", escape(text), count=1)


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    return f"**{text}**" if cell.bold and text else text


def _grid(table: Table) -> str:
    """The header and the rows, padded so that they also line up as plain text."""
    header = [escape(column.title) for column in table.columns]
    rows = [list(map(_cell, row)) for row in table.rows]
    widths = [min(max(4, *map(len, texts)), _WIDEST_PADDING) for texts in zip(header, *rows, strict=True)]
    layout = [(width, column.kind == "text") for width, column in zip(widths, table.columns, strict=True)]

    def line(texts: Sequence[str]) -> str:
        padded = (
            text.ljust(width) if is_left else text.rjust(width)
            for text, (width, is_left) in zip(texts, layout, strict=True)
        )
        return f"| {' | '.join(padded)} |"

    rule = [":".ljust(width, "-") if is_left else ":".rjust(width, "-") for width, is_left in layout]
    return "\n".join(map(line, [header, rule, *rows]))


def to_markdown(table: Table) -> str:
    """Write the caption, the table, and a paragraph for each note."""
    blocks = [_cell(Cell(table.caption, bold=True))]
    if table.columns:
        blocks.append(_grid(table))
    blocks += map(_paragraph, table.notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def all_to_markdown(tables: Iterable[Table]) -> str:
    return "\n".join(map(to_markdown, tables))
