"""Options that several commands take, and the parsers of their values."""

import json
import logging
import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import Field, TypeAdapter, ValidationError

from rlboard.errors import InvalidInput
from rlboard.rundir.layout import DEFAULT_DATA, DataFolder
from rlboard.spec.validation import WHOLE, invalid_input
from rlboard.spec.written_numbers import parse_float, resolve_ambiguous


class Format(StrEnum):
    """The values of `--format`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"

    @property
    def is_document(self) -> bool:
        """Whether it is one in which a table has a caption and notes."""
        return self in (Format.MARKDOWN, Format.LATEX)


class LogLevel(StrEnum):
    """The values of `--log-level`."""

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
    typer.Option(
        "--import", metavar="MODULE", help="A module or .py file with your environments or wrappers."
    ),
]
AllowPathOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--allow-path", metavar="DIR", exists=True, help="A folder whose files env_kwargs may name."
    ),
]
ScriptsOption = Annotated[
    Path | None,
    typer.Option(
        "--scripts",
        envvar="RLBOARD_SCRIPTS",
        metavar="FILE",
        help="A TOML file that declares your own scripts as algorithms.",
    ),
]
ProjectOption = Annotated[
    str | None, typer.Option("--project", help="Only this project, or with - whatever is in no project.")
]
NewProjectOption = Annotated[
    str | None,
    typer.Option("--project", help="The project. By default the spec's, or else RLBOARD_PROJECT; - is none."),
]
WaitOption = Annotated[bool, typer.Option("--wait", help="Return when every run has ended.")]
UrlOption = Annotated[str | None, typer.Option("--url", envvar="RLBOARD_URL", help="The server to use.")]


def data_folder(path: Path | None) -> DataFolder:
    return DataFolder((path or DEFAULT_DATA).expanduser().resolve())


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    """Make an option's parser for whole numbers in a range. As in a spec, `1e4` is one."""

    def parse(text: str) -> int:
        try:
            return TypeAdapter[int](Annotated[int, Field(ge=least, le=most), WHOLE]).validate_python(text)
        except ValidationError as failure:
            raise typer.BadParameter(f"{invalid_input(failure.errors())}, got {text!r}") from None

    return parse


def parse_setting(setting: str) -> tuple[str, Any]:
    """Split `key=value`. The value is read as JSON if it is valid JSON, and otherwise as plain text."""
    key, equals, text = setting.partition("=")
    if not equals or not key:
        raise InvalidInput("--set", f"should be key=value, got {setting!r}")
    try:
        value = json.loads(text.lower() if text in ("True", "False") else text, parse_float=parse_float)
    except ValueError:
        return key, text
    return key, resolve_ambiguous(value, key)


def apply_setting(spec: dict[str, Any], path: list[str], key: str, value: Any) -> None:
    """Put the value of `--set KEY=VALUE` into the spec at `path`, and add any section that is missing."""
    *sections, name = path
    for section in sections:
        spec = spec.setdefault(section, {})
        if not isinstance(spec, dict):
            raise InvalidInput("--set", f"{section} is not an object, so {key} cannot be set")
    spec[name] = value


def parse_json(text: str, option: str) -> Any:
    """Read an option whose value is JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(option, f"is not valid JSON: {error}") from error


def start_logging(level: LogLevel) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("rlboard").setLevel(level.upper())
    # For a supervisor that this process starts.
    os.environ["RLBOARD_LOG_LEVEL"] = level


def set_field_or_parameter(spec: dict[str, Any], setting: str) -> None:
    """Put one `--set KEY=VALUE` into the spec. A key that is no field of a spec is a parameter."""
    from rlboard.spec.run import RunSpec

    key, value = parse_setting(setting)
    path = key.split(".")
    apply_setting(spec, path if path[0] in RunSpec.model_fields else ["params", *path], key, value)
