"""Rows kept in order between requests, so that a large board costs little more than a small one."""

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
"""How many sets of rows are cached for one environment."""


class SortedRows:
    """The rows of some groups, and the totals that a board needs. Once cached, it never changes."""

    def __init__(self, groups: Sequence[Group], before: "SortedRows | None" = None) -> None:
        self.groups = groups
        self.unfailed: list[RowResult] = before.unfailed.copy() if before else []
        """The rows with no failed seed, the best first. The others' places depend on the worst value."""
        self.failing: dict[str, RowResult] = before.failing.copy() if before else {}
        self.warned_of: dict[str, RowResult] = before.warned_of.copy() if before else {}
        """The rows whose runs are left out, repeated, or from different versions of a package."""
        self.testable: int = before.testable if before else 0
        """How many of the `unfailed` rows can be tested for significance."""
        self._worst_values: list[float] = before._worst_values.copy() if before else []
        self._by_group: dict[str, list[RowResult]] = before._by_group.copy() if before else {}

    @property
    def worst(self) -> float:
        """The worst value that any run has logged, times the scoring's sign. It is infinite if none has."""
        return self._worst_values[0] if self._worst_values else math.inf

    def add(self, row: RowResult) -> None:
        self._by_group.setdefault(row.group.id, []).append(row)
        insort(self._worst_values, row.worst)
        if row.left_out or row.repeats or row.group.mixed_packages:
            self.warned_of[row.key] = row
        if row.failed:
            self.failing[row.key] = row
        else:
            insort(self.unfailed, row, key=ORDER)
            self.testable += row.is_testable

    def remove(self, group: Group) -> None:
        for row in self._by_group.pop(group.id, ()):
            del self._worst_values[bisect_left(self._worst_values, row.worst)]
            self.warned_of.pop(row.key, None)
            if row.failed:
                del self.failing[row.key]
            else:
                del self.unfailed[bisect_left(self.unfailed, row.order, key=ORDER)]
                self.testable -= row.is_testable


def rank(
    snapshot: Snapshot, task: EnvTask, groups: Sequence[Group], scoring: Scoring, by_run: bool
) -> SortedRows:
    """Sort the rows of some groups. It starts from the last result for as many, and replaces changed ones."""
    kept = snapshot.envs[task.env].rankings
    key = (task.id, scoring, by_run, len(groups), groups[0].id if groups else None)
    before: SortedRows | None = kept.get(key)
    sorted_rows, new = SortedRows(groups, before), groups
    if before:
        changed = list(compress(count(), map(is_not, before.groups, groups)))
        new = [groups[place] for place in changed]
        for place in changed:
            sorted_rows.remove(before.groups[place])
    for row in sorted(score_rows(snapshot, new, scoring, by_run), key=ORDER):
        sorted_rows.add(row)
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[key] = sorted_rows
    return sorted_rows
