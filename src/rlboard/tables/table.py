"""The `Table` value, which every renderer takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Record = Mapping[str, Any]
"""A result as the API gives it in JSON."""

MOST_ROWS = 1000
"""The most rows in a table that is meant to be read. CSV has no such limit."""

_ZERO_WIDTH_JOINER = "\u200d"


@dataclass(frozen=True)
class Column:
    """A column's heading and kind. Only `text` is aligned to the left, and may wrap."""

    title: str
    kind: Literal["text", "number", "interval"] = "text"


@dataclass(frozen=True)
class Cell:
    """The text to show, with the unrounded `value`, or the interval's ends, that it was written from."""

    text: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    bold: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of cells. The `notes` under them give the verdict, the method, warnings and what was left out."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    notes: Sequence[str] = ()


def notes_of(*notes: str | None) -> list[str]:
    """Keep the notes that have any text, each once."""
    return list(dict.fromkeys(filter(None, notes)))


def left_out_note(shown: int, total: int, things: str = "rows") -> str | None:
    """Say how many rows a table lacks, if it lacks any."""
    return f"This shows {shown:,} of {total:,} {things}." if shown < total else None


def without_empty_columns(
    columns: Sequence[Column], rows: Iterable[Sequence[Cell]]
) -> tuple[list[Column], list[list[Cell]]]:
    """Drop each column in which no row has any text. With no rows, all columns stay."""
    rows = list(rows)
    kept = [place for place in range(len(columns)) if not rows or any(row[place].text for row in rows)]
    return [columns[place] for place in kept], [[row[place] for place in kept] for row in rows]


def visible(text: str) -> str:
    """Write line breaks and other control characters as Python does, so that they show and do nothing."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == _ZERO_WIDTH_JOINER else repr(char)[1:-1] for char in text
    )
