"""`edits.json`: the name, tags, notes and project that a run was given later, so that a copy has them."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from rlboard.rundir.atomic import read_json, write_json
from rlboard.rundir.layout import EDITS


class _Edits(TypedDict, total=False):
    name: str
    tags: list[str]
    notes: str
    project: str
    """Empty for a run that was moved out of its project."""


def read_edits(folder: Path) -> dict[str, Any]:
    """Read the fields that were edited. A damaged file raises `msgspec.MsgspecError`."""
    return dict(read_json(folder / EDITS, _Edits) or {})


def update_edits(folder: Path, changes: dict[str, Any]) -> None:
    """Merge `changes` into the file. A damaged file is replaced."""
    with suppress(msgspec.MsgspecError):
        changes = read_edits(folder) | changes
    write_json(folder / EDITS, changes)
