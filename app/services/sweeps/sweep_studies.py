"""The study that ends a `tpe` sweep, as the sweep sees it."""

from contextlib import suppress

from rlboard.errors import NotFound, WrongState
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.sweeps import SweepRecord
from rlboard.study.record import StudyRecord, read_study


def closing_study_of(data: DataFolder, sweep: SweepRecord) -> StudyRecord | None:
    """The sweep's study. None if it has not started, has been deleted, or has a damaged file."""
    if sweep.study:
        with suppress(NotFound, WrongState):
            return read_study(data, sweep.study)
    return None
