"""The controller, which every supervisor has: it notices which experiments may move, and steps them."""

import time
from dataclasses import dataclass

from sqlalchemy import Engine

from rlboard.app.controller.experiment import Experiment, Outcome
from rlboard.app.controller.open_records import OpenRecords
from rlboard.app.controller.progress import file_stamp
from rlboard.app.db import jobs
from rlboard.experiments.kinds import KINDS, kind_in
from rlboard.rundir.layout import STATUS, DataFolder
from rlboard.rundir.sweeps import SweepRecord
from rlboard.spec.limits import Limits

# In case a change shows in none of the signs, as when a failed run is resumed and ends between two passes.
_RECHECK_SECONDS = 60.0
_MOST_MOVES_IN_A_PASS = 5


@dataclass
class _Followed:
    """An experiment that may move, and what was seen of it when it last had no move."""

    experiment: Experiment
    signs: object = None
    outcome: Outcome = "overtaken"
    recheck_at: float = 0.0


class Controller:
    """Advances the experiments of one data folder.

    For an experiment that is waiting for its runs, a pass costs one query and a look at a few files' times.
    """

    def __init__(self, data: DataFolder, database: Engine, limits: Limits) -> None:
        self._data, self._database, self._limits = data, database, limits
        self._records = {folder: OpenRecords(data, folder) for folder in KINDS}
        self._followed: dict[tuple[str, str], _Followed] = {}

    def advance_all(self) -> bool:
        """Step each experiment that is open or has held members, if it has changed. Returns if any moved."""
        keys = [(folder, id_) for folder, records in self._records.items() for id_ in records.ids()]
        with self._database.connect() as connection:
            keys += [(SweepRecord.FOLDER, id_) for id_ in jobs.sweeps_with_held(connection) if id_]
        self._followed = {key: self._followed.get(key) or self._follow(*key) for key in keys}
        moved = [self._advance(followed) for followed in self._followed.values()]
        return any(moved)

    def _follow(self, folder: str, experiment_id: str) -> _Followed:
        return _Followed(Experiment(self._data, self._database, self._limits, kind_in(folder), experiment_id))

    def _advance(self, followed: _Followed) -> bool:
        experiment, has_moved = followed.experiment, False
        for _ in range(_MOST_MOVES_IN_A_PASS):
            # Taken before the step, so that a change during it is seen by the next.
            signs = self._signs(experiment)
            if signs == followed.signs and time.monotonic() < followed.recheck_at:
                if followed.outcome in ("still", "paused"):
                    break
                if followed.outcome == "hindered" and experiment.is_still_hindered():
                    break
            followed.outcome = experiment.step()
            followed.signs, followed.recheck_at = signs, time.monotonic() + _RECHECK_SECONDS
            if followed.outcome != "moved":
                break
            has_moved = True
        return has_moved

    def _signs(self, experiment: Experiment) -> object:
        """What changes when the experiment may be able to move: its record, or a run that had not ended."""
        record_stamp, reading = file_stamp(experiment.path), experiment.last_reading
        if reading is None:
            with self._database.connect() as connection:
                return record_stamp, jobs.of_sweep(connection, experiment.id)
        runs = zip(reading.record.runs, reading.progress, strict=True)
        awaited = [run_id for run_id, progress in runs if not progress.has_ended]
        with self._database.connect() as connection:
            active = jobs.active_among(connection, awaited)
        return record_stamp, [active.get(run_id) or self._folder_signs(run_id) for run_id in awaited]

    def _folder_signs(self, run_id: str) -> object:
        folder = self._data.runs / run_id
        return file_stamp(folder / STATUS), folder.is_dir()
