"""What a task's runs come to: its board, whether the leader held on fresh seeds, and its best run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.baselines.standing import Standing
from rlboard.app.analytics.filters.selection import SelectedTask
from rlboard.app.analytics.ranking.best_run import RowWeights, best_run, runs_by_weights
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.criteria import as_the_runs_chose
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.verdicts import LeadTests
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring

FreshSeedStatus = Literal["training", "held", "first", "alone", "lost"]


class FreshSeedCheck(NamedTuple):
    """How the leader did on fresh seeds, where its row is `own`.

    The status says that those are still `training`; that it `held` clearly; that it came `first`, but not
    clearly; that it was trained `alone`; or that it `lost` to `top`.
    """

    status: FreshSeedStatus
    own: RowResult
    top: RowResult


class TaskResult:
    """One task's board, and the board of its runs on fresh seeds.

    If only runs on fresh seeds are selected, those are the main board.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        selected: SelectedTask,
        scoring: Scoring,
        by_run: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        if not selected.ranked_groups:
            scoring = as_the_runs_chose(scoring, selected.baselines)
        self._baselines = selected.baselines if selected.groups or not selected.fresh else ()
        self.board = Board(snapshot, selected.task, selected.ranked_groups, scoring, by_run, labels)
        self.lead_tests = LeadTests(self.board)
        self._has_fresh_weights = selected.has_fresh_weights
        self.fresh: Board | None = None
        if selected.groups and selected.fresh:
            scoring = as_the_runs_chose(scoring, selected.groups)
            self.fresh = Board(
                snapshot, selected.task, selected.fresh, scoring, by_run, labels, follows_runs=False
            )

    @cached_property
    def fresh_check(self) -> FreshSeedCheck | None:
        """How the leader did on fresh seeds, or None if it has not been trained on any."""
        leader, fresh = self.board.leader, self.fresh
        if leader is None or fresh is None or fresh.by_run:
            return None
        own = next((row for row in fresh.all_rows if leader.key in row.group.confirms), None)
        if own is None:
            return None
        if any(row.statuses["training"] for row in fresh.all_rows):
            return FreshSeedCheck("training", own, own)
        if own.provisional or not (own.sample or own.failed):
            return None
        top = fresh.leader or own
        if not own.sample or (top.sample and top.sample.mean != own.sample.mean):
            return FreshSeedCheck("lost", own, top)
        if len(fresh.ranked) == 1:
            return FreshSeedCheck("alone", own, own)
        has_held = top is own and LeadTests(fresh).main_doubt is None
        return FreshSeedCheck("held" if has_held else "first", own, own)

    @cached_property
    def baselines(self) -> Standing:
        """The fixed policies, and how the leader does against them: on its fresh seeds, once it has those."""
        check, confirmed = self.fresh_check, None
        if self._baselines and self.fresh and check and check.status != "training" and check.own.sample:
            confirmed = self.fresh, check.own
        return Standing(self.board, self._baselines, confirmed)

    @cached_property
    def listed_rows(self) -> Sequence[RowResult | BaselineRow]:
        """The board's rows with the baselines among them, each where its score puts it."""
        if not self._baselines:
            return self.board.rows
        rows: list[RowResult | BaselineRow] = list(self.board.rows)
        for earlier, baseline in enumerate(self.baselines.rows):
            scores = (row.sample and row.sample.mean for row in self.board.rows)
            rows.insert(
                earlier + sum(not self.baselines.is_above(baseline, score) for score in scores), baseline
            )
        return rows

    @property
    def leader_lost(self) -> bool:
        """Whether the leader did not hold on fresh seeds."""
        return self.fresh_check is not None and self.fresh_check.status == "lost"

    @cached_property
    def has_clear_lead(self) -> bool:
        board = self.board
        if board.by_run or board.leader is None or len(board.ranked) < 2:
            return False
        return self.lead_tests.main_doubt is None and not self.leader_lost

    def _by_preference(self) -> list[RowResult]:
        """The rows, in the order that decides among equal weights. Fresh seeds have the last word."""
        originals = self.board.all_rows
        if self.fresh is None:
            return originals
        places = {row.group.id: place for place, row in enumerate(originals)}
        for place, repeat in enumerate(self.fresh.all_rows, -len(self.fresh.all_rows)):
            confirmed = repeat.group.confirms & places.keys()
            if self.leader_lost:
                places |= dict.fromkeys(confirmed, place)
            places[repeat.group.id] = min(map(places.__getitem__, confirmed), default=len(originals))
        rows = [*originals, *self.fresh.all_rows] if self._has_fresh_weights else originals
        return sorted(rows, key=lambda row: places[row.group.id])

    def _weights(self) -> list[RowWeights]:
        return list(map(attrgetter("weights"), self._by_preference()))

    @cached_property
    def best_run(self) -> GroupMember | None:
        """The run with the best weights, if any run has weights."""
        return best_run(self._weights())

    def runs_by_weights(self) -> list[GroupMember]:
        """The runs that have weights, the best first. A tie goes to the better configuration."""
        return runs_by_weights(self._weights())
