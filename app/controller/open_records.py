"""Finding the experiments that are open, from their records alone.

The database has no list of them, so one that is lost, restored or moved cannot disagree with the files.
"""

import os
import time
from contextlib import suppress

import msgspec

from rlboard.app.controller.progress import FileStamp, file_stamp
from rlboard.experiments.templates import templates_folder
from rlboard.rundir.atomic import read_json, refresh_folder
from rlboard.rundir.experiments import EXPERIMENT_ID
from rlboard.rundir.layout import DataFolder

# A file that is edited in place does not change its folder.
_RESCAN_SECONDS = 30.0
# A folder's time may be as coarse as this, and so hide a second change.
_SETTLING_SECONDS = 2.0


class _Flags(msgspec.Struct):
    is_open: bool = False
    paused: bool = False


class OpenRecords:
    """The open experiments of one kind. While no record changes, asking costs one look at their folder."""

    def __init__(self, data: DataFolder, folder: str) -> None:
        self._data, self._folder = data, data.path / folder
        self._folder_stamp: FileStamp = None
        self._next_scan = 0.0
        self._seen: dict[str, tuple[FileStamp, bool]] = {}
        self._open: list[str] = []

    def ids(self) -> list[str]:
        """Those that are open and not paused."""
        refresh_folder(self._folder)
        stamp = file_stamp(self._folder)
        is_changed = stamp != self._folder_stamp
        if is_changed or time.monotonic() >= self._next_scan:
            self._scan()
            self._folder_stamp = stamp
            self._next_scan = time.monotonic() + (_SETTLING_SECONDS if is_changed else _RESCAN_SECONDS)
        return self._open

    def _scan(self) -> None:
        names = []
        with suppress(FileNotFoundError):
            names = sorted(os.listdir(self._folder))
        seen = {}
        for name in names:
            experiment_id = name.removesuffix(".json")
            if name != experiment_id and EXPERIMENT_ID.fullmatch(experiment_id):
                stamp, known = file_stamp(self._folder / name), self._seen.get(experiment_id)
                is_known = known is not None and known[0] == stamp
                seen[experiment_id] = known if known and is_known else (stamp, self._may_move(experiment_id))
        self._seen = seen
        self._open = [experiment_id for experiment_id, (_, may_move) in seen.items() if may_move]

    def _may_move(self, experiment_id: str) -> bool:
        try:
            flags = read_json(self._folder / f"{experiment_id}.json", _Flags)
        except (msgspec.MsgspecError, OSError, UnicodeDecodeError):
            # If it may have had runs to add, the controller should try it, and so report the damage.
            return templates_folder(self._data, experiment_id).is_dir()
        return flags is not None and flags.is_open and not flags.paused
