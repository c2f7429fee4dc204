"""Options that several commands take."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rlboard.rundir.layout import DEFAULT_DATA, DataFolder


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        envvar="RLBOARD_DATA",
        file_okay=False,
        show_default=f"./{DEFAULT_DATA}",
        help="The data folder.",
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the records.")]
ImportOption = Annotated[
    list[str] | None,
    typer.Option("--import", metavar="MODULE", help="A module or .py file that registers your environments."),
]
StepKeyOption = Annotated[
    str | None, typer.Option(metavar="KEY", help="The step, in other tools' runs that have this key.")
]
ReturnKeyOption = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="The return to rank on, in other tools' runs that have this key."),
]
UrlOption = Annotated[str | None, typer.Option("--url", envvar="RLBOARD_URL", help="The server to use.")]


def data_folder(path: Path | None) -> DataFolder:
    return DataFolder((path or DEFAULT_DATA).expanduser().resolve())


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("rlboard").setLevel(logging.INFO)
