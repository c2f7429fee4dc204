"""Sweeps as a kind of experiment. Grid and random search queue all their runs at once, and so never move."""

from collections.abc import Sequence

from rlboard.experiments.protocol import Kind, Move, RunProgress, Templates, Watch
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.segments import advance_population
from rlboard.search.tuning import advance_tuning, watch_trial
from rlboard.spec.sweep import POPULATION_METHODS


def advance(record: SweepRecord, progress: Sequence[RunProgress], templates: Templates) -> Move[SweepRecord]:
    if record.spec["method"] in POPULATION_METHODS:
        return advance_population(record, progress)
    if record.spec["method"] == "tpe":
        return advance_tuning(record, progress, templates)
    return Move(record)


def watch(record: SweepRecord, position: int) -> Watch:
    return watch_trial(record, position) if record.spec["method"] == "tpe" else Watch()


SWEEP = Kind(SweepRecord, advance, watch)
