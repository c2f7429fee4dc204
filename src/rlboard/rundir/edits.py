"""`edits.json`: the name, tags and notes that a run was given later, so that a copy of it has them."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from rlboard.rundir.atomic import write_json
from rlboard.rundir.layout import EDITS


class _Edits(TypedDict, total=False):
    name: str
    tags: list[str]
    notes: str


def read_edits(folder: Path) -> dict[str, Any]:
    """Raises `msgspec.MsgspecError` for a damaged file."""
    try:
        return dict(msgspec.json.decode((folder / EDITS).read_bytes(), type=_Edits))
    except FileNotFoundError:
        return {}


def update_edits(folder: Path, changes: dict[str, Any]) -> None:
    with suppress(msgspec.MsgspecError):
        changes = read_edits(folder) | changes
    write_json(folder / EDITS, changes)
