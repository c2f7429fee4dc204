"""Options that several commands take."""

import json
import logging
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rlboard.errors import InvalidInput
from rlboard.rundir.layout import DEFAULT_DATA, DataFolder
from rlboard.spec.written_numbers import parse_float, settle


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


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


def parse_setting(setting: str) -> tuple[str, Any]:
    """`key=value`, where the value is JSON or else plain text."""
    key, equals, text = setting.partition("=")
    if not equals or not key:
        raise InvalidInput("--set", f"should be key=value, got {setting!r}")
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text, parse_float=parse_float)
    except ValueError:
        return key, text
    return key, settle(value, key)


def start_logging(level: LogLevel) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("rlboard").setLevel(level.upper())
    # For a supervisor that this process starts.
    os.environ["RLBOARD_LOG_LEVEL"] = level
