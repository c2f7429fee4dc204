"""Printing: records go to standard output, and messages and progress go to standard error."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from rlboard.cli.options import Format
from rlboard.nested import flatten
from rlboard.tables.cells import is_number, plain_text
from rlboard.tables.csv_text import stream_records, stream_rows
from rlboard.tables.records import records_table, rows_table
from rlboard.tables.table import Cell, Column, Table
from rlboard.tables.terminal import print_in_terminal

if TYPE_CHECKING:
    from rich.progress import Progress

RUN_COLUMNS = ("id", "env", "algorithm", "seed", "state", "step", "scores.final", "scores.test")
SWEEP_COLUMNS = ("id", "method", "env", "state", "step", "steps", "best")


def printable(text: str) -> str:
    """Escape control characters. Names come from other people's files, and must not drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_csv(pieces: Iterable[str]) -> None:
    """Write CSV unchanged to a file or a pipe, and with control characters escaped to a terminal."""
    text = "".join(pieces)
    if sys.stdout.isatty():
        text = "\n".join(map(printable, re.split("\r?\n", text)))
    sys.stdout.write(text)


def print_json(value: Any) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    # JSON escapes only the controls below a space, and a terminal obeys these as well.
    print(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text))


def tell(message: str) -> None:
    """Print a message for the user on standard error."""
    print("\n".join(map(printable, message.splitlines())), file=sys.stderr)


def with_projects(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> tuple[str, ...]:
    """The columns of a table, and `project` after them if any of its records is in one."""
    return (*columns, "project") if any(record.get("project") for record in records) else tuple(columns)


@contextmanager
def telling_warnings() -> Iterator[None]:
    """Print the Python warnings that a client gives in the block as plain messages, once it has ended."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield
        finally:
            # Also before an error, which one may explain.
            for message in dict.fromkeys(str(warning.message) for warning in caught):
                tell(message)


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Redirect standard output while an environment runs, since it may print from Python or from C."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def progress_bar(is_forked: bool = False) -> "Progress":
    """Make a progress bar on standard error. It is hidden unless that is a terminal.

    If the process `is_forked` while the bar shows, the caller refreshes it. It then has no thread, whose lock
    a fork might inherit, and prints do not go through it.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    return Progress(
        *columns,
        console=console,
        transient=True,
        disable=not sys.stderr.isatty(),
        auto_refresh=not is_forked,
        redirect_stdout=not is_forked,
        redirect_stderr=not is_forked,
    )


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print every row for a terminal. Numbers keep the hyphen for a minus, so that they can be pasted."""
    kinds = [
        Column(name, "number" if any(is_number(row[place]) for row in rows) else "text")
        for place, name in enumerate(columns)
    ]
    print_in_terminal(Table(kinds, [[Cell(plain_text(value)) for value in row] for row in rows]))


def print_with_notes(table: Table) -> None:
    """Print a table for a terminal, with its caption and notes on standard error."""
    tell(table.caption)
    print_in_terminal(table)
    for note in table.notes:
        tell(note)


def print_document(tables: Iterable[Table], output: Format) -> None:
    """Print tables as Markdown or LaTeX."""
    from rlboard.tables.formats import TABLE_FORMATS

    sys.stdout.write(TABLE_FORMATS[output].render(tables))


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]], output: Format) -> None:
    if output is Format.JSON:
        print_records([dict(zip(columns, row, strict=True)) for row in rows], output, columns)
    elif output is Format.CSV:
        print_csv(stream_rows(columns, rows))
    elif output.is_document:
        print_document([rows_table(columns, rows)], output)
    else:
        print_table(columns, rows)


def print_records(
    records: Sequence[Any], output: Format, columns: Sequence[str], total: int | None = None
) -> None:
    """Print records in the chosen format. A table shows `columns`, and JSON and CSV have every field.

    `total` is how many records there are, if these are only some. Markdown and LaTeX then say so.
    """
    plain = msgspec.to_builtins(records)
    if output is Format.JSON:
        print_json(plain)
    elif output is Format.CSV:
        print_csv(stream_records(plain, columns))
    elif output.is_document:
        print_document([records_table(plain, columns, total=total)], output)
    else:
        flat = (dict(flatten(record, levels=1)) for record in plain)
        rows = [[record.get(name) for name in columns] for record in flat]
        print_table([name.rpartition(".")[2] for name in columns], rows)
