"""Refusing commands that would change a run's score before its study or `tpe` sweep has judged it."""

from contextlib import suppress

from rlboard.app.index.runs import Run
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.sweeps import read_sweep
from rlboard.study.record import read_study


def _awaits_look(data: DataFolder, run: Run) -> bool:
    with suppress(NotFound, WrongState):
        record = read_study(data, run.study or "")
        pending = (record.runs[place] for contest in record.contests for place in contest.pending)
        return record.is_open and run.id in pending
    return False


def _is_open_trial(data: DataFolder, run: Run) -> bool:
    with suppress(NotFound, WrongState):
        record = read_sweep(data, run.sweep or "")
        if record.is_open and run.id in record.runs:
            return record.trials[record.runs.index(run.id) // record.seeds_per_trial].result is None
    return False


def refuse_until_judged(data: DataFolder, run: Run, field: str, verb: str) -> None:
    """Raise `WrongState` if a study or a sweep has yet to judge the run. `verb` ends "it cannot be ..."."""
    if run.study and _awaits_look(data, run):
        raise WrongState(
            f"{field}: the study {run.study} has yet to judge this run, so it cannot be {verb}; "
            "wait for its look, or cancel the study"
        )
    if run.sweep and _is_open_trial(data, run):
        raise WrongState(
            f"{field}: the sweep {run.sweep} chooses its next trials by this run, so it cannot be {verb}; "
            "wait for its trial to end, or cancel the run"
        )
