"""One task's rows in order, on one metric."""

import dataclasses
import math
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from rlboard.app.analytics.ranking.criteria import as_the_runs_chose
from rlboard.app.analytics.ranking.named_scores import NamedScoring, settled
from rlboard.app.analytics.ranking.row_results import RowResult, with_failures
from rlboard.app.analytics.ranking.sorted_rows import ORDER, rank
from rlboard.app.analytics.ranking.studies import Studies
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring


def usual_metric(groups: Sequence[Group]) -> str:
    """The metric to rank by: `eval_return` if at least half of the groups with a return have it."""
    votes = list(map(attrgetter("preferred_return"), groups))
    return "eval_return" if votes.count("eval_return") >= votes.count("train_return") else "train_return"


class Board:
    """One task's rows, the best first. A row is a group, or with `by_run` a single run.

    `ranked` has the rows with a score. `rows` also has those that are listed without one. `all_rows` also has
    those with nothing to show yet. `labels` stand in for the groups' usual ones. With `follows_runs`,
    a scoring that names no metric or no goal takes what most rows chose their best weights on.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        task: EnvTask,
        groups: Sequence[Group],
        scoring: Scoring,
        by_run: bool = False,
        labels: Mapping[str, str] | None = None,
        follows_runs: bool = True,
    ) -> None:
        if follows_runs:
            scoring = as_the_runs_chose(scoring, groups)
        scoring = settled(snapshot, scoring, [task.env])
        self.group_labels = labels or snapshot.envs[task.env].labels
        self.snapshot, self.task, self.groups, self.by_run = snapshot, task, groups, by_run
        self.metric = scoring.test_metric if scoring.is_test else (scoring.rank_by or usual_metric(groups))
        self.scoring = dataclasses.replace(scoring, rank_by=self.metric, goal=scoring.direction)
        self.sorted_rows = rank(snapshot, task, groups, self.scoring, by_run)
        self.failing = list(self.sorted_rows.failing.values())
        """The rows with failed seeds, each of which scores the worst value that any run here has logged."""
        if math.isfinite(self.sorted_rows.worst) and not by_run:
            worst = scoring.sign * self.sorted_rows.worst
            self.failing = [with_failures(row, worst, scoring) for row in self.failing]
        self.all_rows = self.sorted_rows.unfailed.copy()
        for row in self.failing:
            insort(self.all_rows, row, key=ORDER)
        self.ranked = self.all_rows[: bisect_left(self.all_rows, (math.inf,), key=ORDER)]
        self.rows = self.ranked + [row for row in self.all_rows[len(self.ranked) :] if row.is_listed]

    @cached_property
    def leader(self) -> RowResult | None:
        """The best row that is not provisional. The others' verdicts are against it."""
        return next((row for row in self.ranked if not row.provisional), None)

    @cached_property
    def studies(self) -> Studies:
        return Studies(self.snapshot, self.task.env)

    def label(self, row: RowResult) -> str:
        labels = self.snapshot.envs[self.task.env].run_labels if self.by_run else self.group_labels
        return labels[row.key]

    def shared_metric(self) -> str | None:
        """If some rows lack the board's metric, a return that would rank more of them."""
        if not any(row.lacks_metric for row in self.rows[len(self.ranked) :]):
            return None
        if isinstance(self.scoring, NamedScoring):
            return None
        returns = [{key for member in row.members for key in member.summary.returns} for row in self.rows]
        shared = set.intersection(*filter(None, returns), {"eval_return", "train_return"}) - {self.metric}
        return min(shared, default=None)
