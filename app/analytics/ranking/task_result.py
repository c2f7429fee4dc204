"""What a task's runs come to: who leads, whether that held on fresh seeds, and whose weights are best."""

from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

from rlboard.app.analytics.filters.selection import SelectedTask
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult, WeightsRank
from rlboard.app.analytics.ranking.verdicts import LeadTests
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring

FreshSeedStatus = Literal["training", "held", "first", "alone", "lost"]


class FreshSeedCheck(NamedTuple):
    """How the leader did on fresh seeds.

    Those are still `training`; it `held` clearly; it came `first`, but not clearly; it was trained `alone`;
    or it `lost` to `top`.
    """

    result: FreshSeedStatus
    own: RowResult
    top: RowResult


class TaskResult:
    def __init__(
        self,
        snapshot: Snapshot,
        selected: SelectedTask,
        scoring: Scoring,
        by_run: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """With only runs on fresh seeds selected, those are the board."""
        self.board = Board(
            snapshot, selected.task, selected.groups or selected.fresh, scoring, by_run, labels
        )
        self.referee = LeadTests(self.board)
        self._has_fresh_weights = selected.has_fresh_weights
        self.fresh: Board | None = None
        if selected.groups and selected.fresh:
            self.fresh = Board(snapshot, selected.task, selected.fresh, scoring, by_run, labels)

    @cached_property
    def retrial(self) -> FreshSeedCheck | None:
        """None if the leader has not been trained on fresh seeds."""
        leader, fresh = self.board.leader, self.fresh
        if leader is None or fresh is None or fresh.by_run:
            return None
        own = next((each for each in fresh.standings if leader.key in each.group.confirms), None)
        if own is None:
            return None
        if any(each.endings["training"] for each in fresh.standings):
            return FreshSeedCheck("training", own, own)
        if own.provisional or not (own.sample or own.failed):
            return None
        top = fresh.leader or own
        if not own.sample or (top.sample and top.sample.mean != own.sample.mean):
            return FreshSeedCheck("lost", own, top)
        if len(fresh.ranked) == 1:
            return FreshSeedCheck("alone", own, own)
        return FreshSeedCheck(
            "held" if top is own and LeadTests(fresh).main_doubt is None else "first", own, own
        )

    @cached_property
    def has_clear_lead(self) -> bool:
        board = self.board
        if board.by_run or board.leader is None or len(board.ranked) < 2:
            return False
        return self.referee.main_doubt is None and not (self.retrial and self.retrial.result == "lost")

    def _by_preference(self) -> list[RowResult]:
        """The rows, in the order that decides among equal weights. Fresh seeds have the last word."""
        originals = self.board.standings
        if self.fresh is None:
            return originals
        places = {each.group.id: place for place, each in enumerate(originals)}
        leader_lost = self.retrial is not None and self.retrial.result == "lost"
        for place, repeat in enumerate(self.fresh.standings, -len(self.fresh.standings)):
            confirmed = repeat.group.confirms & places.keys()
            if leader_lost:
                places |= dict.fromkeys(confirmed, place)
            places[repeat.group.id] = min(map(places.__getitem__, confirmed), default=len(originals))
        rows = [*originals, *self.fresh.standings] if self._has_fresh_weights else originals
        return sorted(rows, key=lambda each: places[each.group.id])

    @cached_property
    def best_run(self) -> GroupMember | None:
        """The first of `runs_by_weights`, found where possible without sorting them."""
        best = max(self._by_preference(), key=attrgetter("merit"), default=None)
        if best is None or not best.weights:
            return None
        return best.weights[0][1] if best.merit.is_validated else self.runs_by_weights()[0]

    def runs_by_weights(self) -> list[GroupMember]:
        """The runs that have weights, the best first. A tie goes to the better configuration.

        Luck inflates the evaluation that weights were picked on. So until they are validated, they are
        expected to lose as much as any on this board have.
        """
        rows = self._by_preference()
        loss = max(map(attrgetter("validation_loss"), rows), default=0.0)

        def expected(weights: tuple[WeightsRank, GroupMember]) -> WeightsRank:
            merit = weights[0]
            return merit if merit.is_validated else merit._replace(score=merit.score - loss)

        weights = [each for row in rows for each in row.weights]
        return [member for _, member in sorted(weights, key=expected, reverse=True)]
