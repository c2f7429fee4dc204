"""`sweeps/<id>.json`: a sweep's runs, and every selection that its population has been through.

It is written only while the sweep's jobs are locked.
"""

import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from rlboard.credentials import hide_credentials
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.atomic import refresh_folder, sync, write_json
from rlboard.rundir.layout import DataFolder, slug
from rlboard.spec.validation import quote

FORMAT_VERSION = 1
_ID = re.compile(r"[a-z0-9-]{1,60}")


@dataclass(frozen=True)
class Copy:
    """A member's copying of a donor, and its new parameters. Both are positions in the sweep's runs."""

    step: int
    member: int
    donor: int
    params: dict[str, Any]


class Round(msgspec.Struct, frozen=True):
    """One selection, at the end of an interval. A member that had ended or had no return has no score."""

    step: int
    scores: list[float | None]
    failed: list[int] = []
    copies: list[Copy] = []
    at: str = ""


class SweepRecord(msgspec.Struct, kw_only=True):
    """The contents of a sweep's file."""

    format_version: int = FORMAT_VERSION
    id: str
    name: str
    created_at: str
    spec: dict[str, Any]
    steps: int
    runs: list[str]
    initial: list[dict[str, Any]]
    """Each run's starting values of the parameters that are searched."""
    rounds: list[Round] = []
    cancelled: bool = False

    @property
    def lineage(self) -> list[Copy]:
        """Every copy that has been made, in order."""
        return [copy for past in self.rounds for copy in past.copies]


def new_sweep_id(method: str, env: str) -> str:
    return f"{slug(f'{method}-{env}')}-{secrets.token_hex(4)}"


def sweep_path(data: DataFolder, sweep_id: str) -> Path:
    return data.sweeps / f"{sweep_id}.json"


def sweep_ids(data: DataFolder) -> list[str]:
    return [path.stem for path in data.sweeps.glob("*.json") if _ID.fullmatch(path.stem)]


def read_sweep(data: DataFolder, sweep_id: str) -> SweepRecord:
    """Read a sweep, with credentials hidden. Raises `NotFound`, or `WrongState` for an unusable file."""
    path = sweep_path(data, sweep_id)
    refresh_folder(data.sweeps)
    if not (_ID.fullmatch(sweep_id) and path.is_file()):
        raise NotFound(f"there is no sweep {quote(sweep_id)}")
    try:
        record = msgspec.json.decode(path.read_bytes(), type=SweepRecord)
    except msgspec.MsgspecError as error:
        raise WrongState(f"the file of sweep {sweep_id} is damaged: {error}") from error
    if record.format_version > FORMAT_VERSION:
        raise WrongState(f"sweep {sweep_id} has format version {record.format_version}; upgrade rlboard")
    spec, initial = hide_credentials(record.spec), hide_credentials(record.initial)
    return msgspec.structs.replace(record, id=sweep_id, spec=spec, initial=initial)


def write_sweep(data: DataFolder, record: SweepRecord) -> None:
    data.sweeps.mkdir(parents=True, exist_ok=True)
    write_json(sweep_path(data, record.id), record)
    sync(data.sweeps)
