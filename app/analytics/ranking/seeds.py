"""Which of a group's runs stand for its seeds, and how each of those has ended."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Literal, NamedTuple

from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run, rank_in_population
from rlboard.rundir.status import ACTIVE_STATES

SeedStatus = Literal["finished", "failed", "training", "cancelled", "cut_short"]
"""`training` is also a seed that is queued or paused. `cut_short` is another tool's, which stopped early."""


class Seed(NamedTuple):
    member: GroupMember
    """Its run; or for a population, whose members copy one another and so are one seed, the winner."""
    ending: SeedStatus
    population: int = 1


def _ending(member: GroupMember) -> SeedStatus:
    if member.has_failed:
        return "failed"
    if member.run.state in ACTIVE_STATES or member.is_writing:
        return "training"
    return "cancelled" if member.run.state == "cancelled" else "finished"


def as_seed(member: GroupMember) -> Seed:
    return Seed(member, _ending(member))


def _population_as_seed(members: list[GroupMember]) -> Seed:
    winner = max(members, key=lambda each: rank_in_population(each.run))
    is_training = any(each.run.state in ACTIVE_STATES for each in members)
    size = (winner.run.search or {}).get("population")
    return Seed(winner, "training" if is_training else _ending(winner), size or len(members))


def _seed_number(run: Run) -> object:
    """A population goes by its first member's. A run with no seed repeats no other."""
    if run.search and isinstance(run.seed, int):
        return (run.seed - (run.member or 0)) % 2**32
    return (run.id,) if run.seed is None else run.seed


def _precedence(seed: Seed) -> tuple[bool, int, str, str]:
    """Among runs of one seed. Failure plays no part, or a run that failed could let in a better score."""
    run = seed.member.run
    return seed.ending in ("finished", "failed"), run.step, run.created_at or "", run.id


def _marking_short_ones(seeds: list[Seed]) -> list[Seed]:
    """Another tool's run does not say whether it finished. One under half of the usual length did not.

    That is the median; or if most seeds stopped early, as much of their stated length as any has reached.
    """
    lengths = [step for seed in seeds if (step := seed.member.run.step)] or [0]
    half = max(median(lengths), min(seeds[0].member.run.steps or 0, max(lengths))) / 2

    def is_short(seed: Seed) -> bool:
        run = seed.member.run
        return seed.ending == "finished" and run.state == "unknown" and run.step < half

    return [seed._replace(ending="cut_short") if is_short(seed) else seed for seed in seeds]


def seeds_of(members: Iterable[GroupMember]) -> tuple[list[Seed], int]:
    """One for each seed, in the order of their ids; and the number of runs that only repeat a seed."""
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
