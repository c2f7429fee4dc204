"""The records of the studies that runs belong to. Each is read again only when its file has changed."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.runs import Run
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.experiments import EXPERIMENT_ID
from rlboard.rundir.layout import DataFolder
from rlboard.study.record import StudyRecord, read_study


class StudyPlace(NamedTuple):
    """A study that has runs of an environment, and the data folder that they are in."""

    env: str | None
    id: str
    data_folder: str

    @classmethod
    def of(cls, run: Run) -> "StudyPlace":
        return cls(run.env, run.study or "", os.path.dirname(os.path.dirname(run.path)))

    def read(self) -> StudyRecord | None:
        """The record as it is now, which must not be changed. None if it is missing or damaged."""
        if not EXPERIMENT_ID.fullmatch(self.id):
            return None
        try:
            file = os.stat(os.path.join(self.data_folder, StudyRecord.FOLDER, f"{self.id}.json"))
            return _read(self.data_folder, self.id, (file.st_ino, file.st_mtime_ns, file.st_size))
        except (OSError, NotFound, WrongState):
            return None


@lru_cache(maxsize=2048)
def _read(data_folder: str, study_id: str, version: tuple[int, int, int]) -> StudyRecord:
    return read_study(DataFolder(Path(data_folder)), study_id)
