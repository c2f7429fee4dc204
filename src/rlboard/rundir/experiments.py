"""The record of an experiment, which is a sweep or a study: `sweeps/<id>.json` or `studies/<id>.json`.

The file is the truth about the experiment. It is written only under the queue's lock.
"""

import re
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import msgspec

from rlboard.errors import NotFound, WrongState
from rlboard.rundir.atomic import refresh_folder, sync, write_json
from rlboard.rundir.layout import DataFolder
from rlboard.spec.validation import quote

EXPERIMENT_ID = re.compile(r"[a-z0-9-]{1,60}")


class ExperimentRecord(msgspec.Struct, kw_only=True):
    """The fields that every kind of experiment has. A kind's own record adds its spec and its decisions."""

    NOUN: ClassVar[str]
    FOLDER: ClassVar[str]
    """The folder of its files, within the data folder."""
    NEWEST_FORMAT: ClassVar[int] = 1

    format_version: int = 1
    id: str
    name: str
    created_at: str
    runs: list[str] = []
    """Its runs' ids, in the order in which they were added. A deleted run keeps its position."""
    is_open: bool = False
    """Whether it has runs yet to add or scores yet to judge. Its `advance` clears this when it is done."""
    paused: bool = False
    """Whether it is open, but may not move until it is resumed."""
    cancelled: bool = False
    cut_short: bool = False
    """Whether it was still open when it was cancelled."""
    hindrance: str | None = None
    """Why its next runs are waiting to be queued, or why it has paused itself."""
    moved_to: str | None = None
    """The project that it was moved to, which its later runs join. It is empty for no project."""

    def without_credentials(self) -> Self:
        """The record as it may be shown. Only a kind whose older files hold credentials has to hide any."""
        return self


RecordT = TypeVar("RecordT", bound=ExperimentRecord)


def record_path(data: DataFolder, kind: type[ExperimentRecord], experiment_id: str) -> Path:
    return data.path / kind.FOLDER / f"{experiment_id}.json"


def record_ids(data: DataFolder, kind: type[ExperimentRecord]) -> list[str]:
    paths = (data.path / kind.FOLDER).glob("*.json")
    return [path.stem for path in paths if EXPERIMENT_ID.fullmatch(path.stem)]


def read_record(data: DataFolder, kind: type[RecordT], experiment_id: str) -> RecordT:
    """Read an experiment's record. Raises `NotFound`, or `WrongState` for an unusable file."""
    path = record_path(data, kind, experiment_id)
    refresh_folder(data.path / kind.FOLDER)
    if not (EXPERIMENT_ID.fullmatch(experiment_id) and path.is_file()):
        raise NotFound(f"there is no {kind.NOUN} {quote(experiment_id)}")
    try:
        record = msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError as error:
        raise NotFound(f"there is no {kind.NOUN} {quote(experiment_id)}") from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise WrongState(f"the file of {kind.NOUN} {experiment_id} is damaged: {error}") from error
    if record.format_version > kind.NEWEST_FORMAT:
        version = f"format version {record.format_version}"
        raise WrongState(f"{kind.NOUN} {experiment_id} has {version}; upgrade rlboard")
    return msgspec.structs.replace(record, id=experiment_id).without_credentials()


def write_record(data: DataFolder, record: ExperimentRecord) -> None:
    path = record_path(data, type(record), record.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, record)
    sync(path.parent)
