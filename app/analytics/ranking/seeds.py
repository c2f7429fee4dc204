"""Which of a group's runs count as its seeds, and the status of each."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Literal, NamedTuple

from rlboard.app.analytics.ranking.best_run import rank_in_population
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.rundir.status import ACTIVE_STATES

SeedStatus = Literal["finished", "failed", "training", "cancelled", "pruned", "cut_short"]
"""`training` includes queued and paused seeds. `cut_short` is another tool's run that stopped early."""


class Seed(NamedTuple):
    """One independent sample of a configuration."""

    member: GroupMember
    """Its run. A population's members copy one another and so are one seed, for which the winner stands."""
    status: SeedStatus
    population: int = 1


def _status(member: GroupMember) -> SeedStatus:
    if member.has_failed:
        return "failed"
    if member.run.state in ACTIVE_STATES or member.is_writing:
        return "training"
    if member.run.state == "pruned":
        return "pruned"
    return "cancelled" if member.run.state == "cancelled" else "finished"


def as_seed(member: GroupMember) -> Seed:
    return Seed(member, _status(member))


def _population_as_seed(members: list[GroupMember]) -> Seed:
    winner = max(members, key=lambda member: rank_in_population(member.run))
    is_training = any(member.run.state in ACTIVE_STATES for member in members)
    size = (winner.run.search or {}).get("population")
    return Seed(winner, "training" if is_training else _status(winner), size or len(members))


def _seed_number(run: Run) -> object:
    """What two runs of the same seed share. A population has its first member's, and no seed repeats none."""
    if run.search and isinstance(run.seed, int):
        return (run.seed - (run.member or 0)) % 2**32
    return (run.id,) if run.seed is None else run.seed


def _precedence(seed: Seed) -> tuple[bool, int, str, str]:
    """The sort key by which one of several runs of a seed is chosen.

    Failure plays no part, or a run that failed could let in a better score.
    """
    run = seed.member.run
    return seed.status in ("finished", "failed"), run.step, run.created_at or "", run.id


def _marking_short_ones(seeds: list[Seed]) -> list[Seed]:
    """Mark other tools' runs that are under half of the usual length, since they do not say if they finished.

    The usual length is the median. If most seeds stopped early, it is as much of their stated length as any
    has reached.
    """
    lengths = [step for seed in seeds if (step := seed.member.run.step)] or [0]
    half = max(median(lengths), min(seeds[0].member.run.steps or 0, max(lengths))) / 2

    def is_short(seed: Seed) -> bool:
        run = seed.member.run
        return seed.status == "finished" and run.state == "unknown" and run.step < half

    return [seed._replace(status="cut_short") if is_short(seed) else seed for seed in seeds]


def seeds_of(members: Iterable[GroupMember]) -> tuple[list[Seed], int]:
    """A group's seeds in the order of their run ids, and the number of runs that only repeat a seed."""
    candidates = []
    populations = defaultdict(list)
    for member in members:
        if member.run.search:
            populations[member.run.sweep].append(member)
        else:
            candidates.append(as_seed(member))
    candidates += map(_population_as_seed, populations.values())
    chosen = {_seed_number(seed.member.run): seed for seed in sorted(candidates, key=_precedence)}
    seeds = sorted(chosen.values(), key=lambda seed: seed.member.run.id)
    return _marking_short_ones(seeds), len(candidates) - len(seeds)
