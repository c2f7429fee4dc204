"""Reading a population's history: each member's parameters and gain in each interval, and its ancestry."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rlboard.rundir.sweeps import Copy, Round
from rlboard.search.space import Point


class MemberInterval(NamedTuple):
    """What one member trained with in one interval, and what it gained."""

    time: int
    """The interval's number, from 0."""
    member: int
    params: Point
    start: float
    change: float | None
    """The score at its end, less that at its `start`. None if the member failed in it."""


def current_params(initial: Sequence[Point], rounds: Sequence[Round]) -> list[Point]:
    """Each member's parameters after these rounds."""
    params = list(initial)
    for copy in (copy for round_ in rounds for copy in round_.copies):
        params[copy.member] = copy.params
    return params


def member_intervals(initial: Sequence[Point], rounds: Sequence[Round]) -> Iterator[MemberInterval]:
    """Each member's intervals, in order of time.

    No member is scored before it has trained, so the lowest first score stands for every member's start.
    """
    params = list(initial)
    first_scores = rounds[0].scores if rounds else []
    lowest = min((score for score in first_scores if score is not None), default=None)
    starts = [lowest] * len(params)
    for time, ended in enumerate(rounds):
        for member, (start, score) in enumerate(zip(starts, ended.scores, strict=True)):
            if start is not None and (score is not None or member in ended.failed):
                change = None if score is None else score - start
                yield MemberInterval(time, member, params[member], start, change)
        starts = list(ended.scores)
        for copy in ended.copies:
            params[copy.member], starts[copy.member] = copy.params, ended.scores[copy.donor]


def ancestry(member: int, lineage: Sequence[Copy], before: float = float("inf")) -> tuple[int, list[Copy]]:
    """The member in which these weights began, and the copies that they came through, earliest first."""
    copies = []
    for copy in reversed(lineage):
        if copy.member == member and copy.step < before:
            copies.append(copy)
            member, before = copy.donor, copy.step
    return member, copies[::-1]
