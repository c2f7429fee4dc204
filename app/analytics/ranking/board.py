"""One task's rows in order, on one metric."""

import dataclasses
import math
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from rlboard.app.analytics.ranking.row_results import RowResult, with_failures
from rlboard.app.analytics.ranking.sorted_rows import ORDER, rank
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring


def usual_metric(groups: Sequence[Group]) -> str:
    """`eval_return` if at least half of the groups that have a return have that one."""
    votes = list(map(attrgetter("preferred_return"), groups))
    return "eval_return" if votes.count("eval_return") >= votes.count("train_return") else "train_return"


class Board:
    def __init__(
        self,
        snapshot: Snapshot,
        task: EnvTask,
        groups: Sequence[Group],
        scoring: Scoring,
        by_run: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """`labels` stand in for the groups' usual ones."""
        self.group_labels = labels or snapshot.envs[task.env].labels
        self.snapshot, self.task, self.groups, self.by_run = snapshot, task, groups, by_run
        self.metric = "test_return" if scoring.is_test else scoring.rank_by or usual_metric(groups)
        self.scoring = dataclasses.replace(scoring, rank_by=self.metric)
        self.ranking = rank(snapshot, task, groups, self.scoring, by_run)
        self.failing = list(self.ranking.failing.values())
        """The rows with failed seeds, each of which scores the worst value that any run here has logged."""
        if math.isfinite(self.ranking.worst) and not by_run:
            worst = scoring.sign * self.ranking.worst
            self.failing = [with_failures(each, worst, scoring) for each in self.failing]
        self.standings = self.ranking.sound.copy()
        """The best first. The last may have nothing to show yet."""
        for standing in self.failing:
            insort(self.standings, standing, key=ORDER)
        self.ranked = self.standings[: bisect_left(self.standings, (math.inf,), key=ORDER)]
        self.rows = self.ranked + [each for each in self.standings[len(self.ranked) :] if each.is_listed]

    @cached_property
    def leader(self) -> RowResult | None:
        """The best row that is not provisional. The others' verdicts are against it."""
        return next((each for each in self.ranked if not each.provisional), None)

    def label(self, standing: RowResult) -> str:
        labels = self.snapshot.envs[self.task.env].run_labels if self.by_run else self.group_labels
        return labels[standing.key]

    def shared_metric(self) -> str | None:
        """Where some rows lack the board's metric: a return that would rank more of them, if there is one."""
        if not any(each.lacks_metric for each in self.rows[len(self.ranked) :]):
            return None
        returns = [{key for member in row.members for key in member.summary.returns} for row in self.rows]
        shared = set.intersection(*filter(None, returns), {"eval_return", "train_return"}) - {self.metric}
        return min(shared, default=None)
