"""The importances of a sweep's parameters, from the scores of its runs."""

import statistics
from collections.abc import Mapping

from rlboard.app.index.runs import Run
from rlboard.queries import Score
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.rundir.sweeps import SweepRecord
from rlboard.rundir.trials import TrialResult
from rlboard.search.importances import Importances, importances
from rlboard.search.tpe import merit, ranks
from rlboard.spec.sweep import POPULATION_METHODS


def _result(runs: list[Run], score: Score) -> TrialResult | None:
    """How a trial counts, or None if it has not ended or has no such score."""
    states = {run.state for run in runs}
    if not states.isdisjoint(ACTIVE_STATES):
        return None
    if "failed" in states:
        return TrialResult("failed")
    if "pruned" in states:
        return TrialResult("pruned", 0.0)
    scores = [value for run in runs if run.state == "finished" and (value := run.scores[score]) is not None]
    return TrialResult("finished", statistics.fmean(scores)) if scores else None


def sweep_importances(record: SweepRecord, runs: Mapping[int, Run], score: Score, sign: int) -> Importances:
    """`runs` are by position, with the scores to go by. `sign` is -1 if the lowest score is best."""
    space = record.spec["space"]
    if record.spec["method"] in POPULATION_METHODS:
        return Importances({}, "A population's members copy one another, so they are not separate trials.")
    if any(name.startswith("env_kwargs.") for name in space):
        return Importances({}, "The trials are on different tasks, whose scores cannot be compared.")
    by_trial: dict[int, list[Run]] = {}
    for position, run in runs.items():
        # A run whose parameters were changed on the way no longer stands for its point.
        if not run.changes:
            by_trial.setdefault(position // record.seeds_per_trial, []).append(run)
    points, merits = [], []
    for number, seeds in by_trial.items():
        recorded = record.trials[number].result if record.trials else None
        # The record also knows of a run that finished with a score that had diverged.
        result = recorded if recorded and recorded.state == "failed" else _result(seeds, score)
        if result:
            points.append(record.initial[number * record.seeds_per_trial])
            merits.append(merit(result, sign))
    return importances(space, list(zip(points, ranks(merits), strict=True)))
