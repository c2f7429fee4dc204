"""Options that several commands take."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rlboard.rundir.layout import DataFolder

DEFAULT_DATA = Path("rlboard-data")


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
UrlOption = Annotated[str | None, typer.Option("--url", envvar="RLBOARD_URL", help="The server to use.")]


def data_folder(path: Path | None) -> DataFolder:
    return DataFolder((path or DEFAULT_DATA).expanduser().resolve())


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("rlboard").setLevel(logging.INFO)
