"""Refusing commands that would change a run's score before its study has judged it."""

from contextlib import suppress

from rlboard.app.index.runs import Run
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.layout import DataFolder
from rlboard.study.record import read_study


def _awaits_look(data: DataFolder, run: Run) -> bool:
    with suppress(NotFound, WrongState):
        record = read_study(data, run.study or "")
        awaited = (record.runs[place] for contest in record.contests for place in contest.awaited)
        return record.is_open and run.id in awaited
    return False


def refuse_before_look(data: DataFolder, run: Run, field: str, verb: str) -> None:
    """Raise `WrongState` if a study has yet to judge the run. `verb` ends "it cannot be ..."."""
    if run.study and _awaits_look(data, run):
        raise WrongState(
            f"{field}: the study {run.study} has yet to judge this run, so it cannot be {verb}; "
            "wait for its look, or cancel the study"
        )
