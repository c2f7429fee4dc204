"""Standings kept in order between requests, so that a large board costs little more than a small one."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import compress, count
from operator import attrgetter, is_not

from rlboard.app.analytics.ranking.row_results import RowResult, score_rows
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring

ORDER = attrgetter("order")

_MOST_KEPT = 64
"""For one environment."""


class Ranking:
    """The standings of some groups, and what a board needs of them all. Once kept, it never changes."""

    def __init__(self, groups: Sequence[Group], before: "Ranking | None" = None) -> None:
        self.groups = groups
        self.sound: list[RowResult] = before.sound.copy() if before else []
        """Those with no failed seed, the best first. The others' places depend on the board's worst value."""
        self.failing: dict[str, RowResult] = before.failing.copy() if before else {}
        self.warned_of: dict[str, RowResult] = before.warned_of.copy() if before else {}
        """Those whose runs are left out, repeated, or from different versions of a package."""
        self.testable: int = before.testable if before else 0
        """How many of the sound ones a test can be made of."""
        self._worst_values: list[float] = before._worst_values.copy() if before else []
        self._by_group: dict[str, list[RowResult]] = before._by_group.copy() if before else {}

    @property
    def worst(self) -> float:
        """Times the scoring's sign; infinite if nothing has been logged."""
        return self._worst_values[0] if self._worst_values else math.inf

    def add(self, standing: RowResult) -> None:
        self._by_group.setdefault(standing.group.id, []).append(standing)
        insort(self._worst_values, standing.worst)
        if standing.left_out or standing.repeats or standing.group.mixed_packages:
            self.warned_of[standing.key] = standing
        if standing.failed:
            self.failing[standing.key] = standing
        else:
            insort(self.sound, standing, key=ORDER)
            self.testable += standing.is_testable

    def remove(self, group: Group) -> None:
        for standing in self._by_group.pop(group.id, ()):
            del self._worst_values[bisect_left(self._worst_values, standing.worst)]
            self.warned_of.pop(standing.key, None)
            if standing.failed:
                del self.failing[standing.key]
            else:
                del self.sound[bisect_left(self.sound, standing.order, key=ORDER)]
                self.testable -= standing.is_testable


def rank(
    snapshot: Snapshot, task: EnvTask, groups: Sequence[Group], scoring: Scoring, by_run: bool
) -> Ranking:
    """Starts from the last ranking of as many groups, and replaces those that are no longer the same."""
    kept = snapshot.envs[task.env].rankings
    key = (task.id, scoring, by_run, len(groups), groups[0].id if groups else None)
    before: Ranking | None = kept.get(key)
    ranking, new = Ranking(groups, before), groups
    if before:
        changed = list(compress(count(), map(is_not, before.groups, groups)))
        new = [groups[place] for place in changed]
        for place in changed:
            ranking.remove(before.groups[place])
    for standing in sorted(score_rows(snapshot, new, scoring, by_run), key=ORDER):
        ranking.add(standing)
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[key] = ranking
    return ranking
