"""Takes credentials and the names of folders out of a report, which is made to be sent to others."""

import dataclasses
import hashlib
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from rlboard.app.services.report.content import Report
from rlboard.credentials import hide_in_text
from rlboard.figures.figure import Line
from rlboard.tables.table import Cell

_NAME = r"""[^\s/\\"'<>,;:=()\[\]{}]+"""
# A folder such as "My Documents" has spaces. Other words after a path are no part of it.
_FOLDER = rf"{_NAME}(?: [A-Z]{_NAME})*"
_PATH = re.compile(
    rf"""(?:(?<![^\s"'=(\[,:])(?:/|[A-Za-z]:[\\/]+|\\\\+)|(?<=://)/+)"""
    rf"(?P<folders>(?:{_FOLDER}[\\/]+)+)(?P<name>{_NAME})?"
)
_HOMES = re.compile(r"(home|Users)[\\/]+")
_FOLDERS_NOTE = (
    "[folder …] stands for a folder on the author's machine, and the same letters mean the same folder. "
    "Put your own in its place before you use a spec. The option paths keeps them in a report."
)


def _without_folders(path: re.Match[str]) -> str:
    """Keep a file's name, and a digest of its folder, so that two different paths still differ."""
    folders, name = path["folders"], path["name"] or ""
    if _HOMES.fullmatch(folders):
        folders, name = folders + name, ""
    digest = hashlib.sha256(folders.encode(errors="replace")).hexdigest()[:4]
    return f"[folder {digest}]/{name}"


def hide_folders(text: str) -> str:
    """Write each absolute path in a text as `[folder 3fa2]/demand.csv`."""
    return _PATH.sub(_without_folders, text) if "/" in text or "\\" in text else text


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested dataclasses, tuples, lists and dictionaries, with every text changed."""
    match value:
        case str():
            return change(value)
        case Cell():
            # Most of a large report is cells, and few of them change.
            text = change(value.text)
            return value if text == value.text else dataclasses.replace(value, text=text)
        case None | int() | float():
            return value
        case Line():
            return dataclasses.replace(value, label=change(value.label))
        case dict():
            return {_with_texts(key, change): _with_texts(item, change) for key, item in value.items()}
        case list() | tuple():
            items = [_with_texts(item, change) for item in value]
            make = getattr(value, "_make", type(value))
            return make(items)
    return type(value)(**{name: _with_texts(field, change) for name, field in vars(value).items()})


def for_others(report: Report, keep_paths: bool) -> Report:
    """The report with no credential in any of its text, and unless `keep_paths`, no folder's name."""
    has_hidden_folders = False

    @cache
    def public(text: str) -> str:
        nonlocal has_hidden_folders
        text = hide_in_text(text)
        shown = text if keep_paths else hide_folders(text)
        has_hidden_folders |= shown != text
        return shown

    cleaned: Report = _with_texts(report, public)
    if has_hidden_folders:
        return dataclasses.replace(cleaned, notes=[*cleaned.notes, _FOLDERS_NOTE])
    return cleaned
