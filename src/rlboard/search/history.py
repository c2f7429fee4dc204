"""What a population's rounds say: who trained with what and gained how much, and a member's ancestry."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlboard.rundir.sweeps import Copy, Round
from rlboard.search.space import Point


class MemberInterval(NamedTuple):
    """One member's interval."""

    time: int
    """Counted in intervals, from 0."""
    member: int
    params: Point
    start: float
    change: float | None
    """None if the member failed in it."""


def current_params(initial: Sequence[Point], rounds: Sequence[Round]) -> list[Point]:
    params = list(initial)
    for copy in (copy for each in rounds for copy in each.copies):
        params[copy.member] = copy.params
    return params


def member_intervals(initial: Sequence[Point], rounds: Sequence[Round]) -> Iterator[MemberInterval]:
    """Nothing is scored before it has trained, so the lowest first score stands for everybody's start."""
    params = list(initial)
    lowest = min((score for each in rounds[:1] for score in each.scores if score is not None), default=None)
    starts = [lowest] * len(params)
    for time, ended in enumerate(rounds):
        for member, (start, score) in enumerate(zip(starts, ended.scores, strict=True)):
            if start is not None and (score is not None or member in ended.failed):
                yield MemberInterval(
                    time, member, params[member], start, None if score is None else score - start
                )
        starts = list(ended.scores)
        for copy in ended.copies:
            params[copy.member], starts[copy.member] = copy.params, ended.scores[copy.donor]


def ancestry(member: int, lineage: Sequence[Copy], before: float = float("inf")) -> tuple[int, list[Copy]]:
    """The member in whom these weights began, and the copies through which they came, the earliest first."""
    copies = []
    for copy in reversed(lineage):
        if copy.member == member and copy.step < before:
            copies.append(copy)
            member, before = copy.donor, copy.step
    return member, copies[::-1]
