"""Sweeps as a kind of experiment. Grid and random search queue all their runs at once, and so never move."""

from collections.abc import Sequence

from rlboard.experiments.protocol import Kind, Move, RunProgress, Templates, Watch
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.segments import advance_population
from rlboard.spec.sweep import POPULATION_METHODS


def advance(record: SweepRecord, progress: Sequence[RunProgress], templates: Templates) -> Move[SweepRecord]:
    if record.spec["method"] in POPULATION_METHODS:
        return advance_population(record, progress)
    return Move(record)


def watch(record: SweepRecord, position: int) -> Watch:
    return Watch()


SWEEP = Kind(SweepRecord, advance, watch)
