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
from rlboard.app.analytics.ranking.studies import (
    RankedStudy,
    members_by_weights,
    same_score,
    weights_of_study,
)
from rlboard.app.analytics.ranking.verdicts import LeadTests
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring
from rlboard.search.closing_study import closing_study_id

FreshSeedStatus = Literal["training", "held", "first", "alone", "level", "lost"]


class FreshSeedCheck(NamedTuple):
    """How the leader did on fresh seeds, where its row is `own`.

    The status says that those are still `training`; that it `held` clearly; that it came `first`, but not
    clearly; that it was trained `alone`; that it was not first, but a study has it `level`
    with those that were; or that it `lost` to `top`.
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
        self._selected, self._asked = selected, scoring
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
    def studies(self) -> list[RankedStudy]:
        """The studies with a selected run, or with two of the board's rows as variants. The newest first."""
        known, selected = self.board.studies, self._selected
        if not known.all or self.board.by_run:
            return []
        if selected.study:
            return list(filter(None, [known.get(selected.study)]))
        ids = {group.id: group for group in (*selected.groups, *selected.fresh, *selected.baselines)}

        def is_here(study: RankedStudy) -> bool:
            here = study.names.keys() & ids.keys()
            runs = (member.run for group in here for member in ids[group].members.values())
            names = {study.names[group] for group in here}
            return len(names) > 1 or any(run.study == study.record.id for run in runs)

        return list(filter(is_here, known.all))

    def _leaders_name(self, study: RankedStudy) -> str | None:
        """The leader's name in a study, if it is a variant and the study is on the board's score."""
        leader = self.board.leader
        is_on_score = same_score(study.contest.scoring, self.board.scoring)
        return study.name_of(leader.group) if leader and is_on_score else None

    def _beaten_in(self, study: RankedStudy) -> set[str]:
        """The variants that a study has dropped, but for any that another study found better than a rival."""
        names, groups = {one.name for one in study.contest.variants}, self.board.snapshot.groups
        dropped, left = names - {*study.verdict.remaining}, study.verdict.remaining

        def is_disputed(a: str, b: str) -> bool:
            if not {a, b} <= study.groups.keys():
                return False
            pair = self.board.studies.between(
                groups[study.groups[a]], groups[study.groups[b]], study.contest.scoring
            )
            return pair is not None and pair.outcome == "disputed"

        return {name for name in dropped if not any(is_disputed(name, other) for other in left)}

    @cached_property
    def study(self) -> RankedStudy | None:
        """The study that the headline tells of: the one that says most about the leader, on this score."""
        leader = self.board.leader

        def weight(study: RankedStudy) -> tuple[bool, ...]:
            name = self._leaders_name(study)
            return (
                name is not None,
                name in self._beaten_in(study),
                bool(leader and study.name_of(leader.group)),
                same_score(study.contest.scoring, self.board.scoring),
                study.verdict.outcome == "winner",
                study.verdict.outcome == "equivalent",
                not study.record.cancelled,
            )

        return max(self.studies, key=weight, default=None)

    @cached_property
    def leader_dropped(self) -> bool:
        """Whether a study on the board's score has dropped the leader."""
        return self.study is not None and self._leaders_name(self.study) in self._beaten_in(self.study)

    @cached_property
    def leader_won_study(self) -> bool:
        """Whether the leader is the winner of a study on the board's score, and no other study disagrees."""
        study = self.study
        if study is None or study.verdict.winner is None or len(study.contest.variants) == 1:
            return False
        is_winner = self._leaders_name(study) == study.verdict.winner
        return is_winner and same_score(study.contest.scoring, self.board.scoring) and not self.is_disputed

    def _check_by_study(self, fresh: Board, own: RowResult) -> FreshSeedCheck | None:
        """How the leader did in its study. None if it has none that has taken a look at it and a rival."""
        study = self.study
        if not (study and study.seeds and own.sample) or (name := self._leaders_name(study)) is None:
            return None
        if self.leader_dropped:
            left = (row for row in fresh.ranked if study.name_of(row.group) in study.verdict.remaining)
            return FreshSeedCheck("lost", own, next(left, own))
        if study.is_training:
            return FreshSeedCheck("training", own, own)
        if len(study.contest.variants) == 1:
            return None
        if study.verdict.winner == name and not self.is_disputed:
            return FreshSeedCheck("held", own, own)
        is_first = fresh.leader is own and study.verdict.outcome != "equivalent"
        return FreshSeedCheck("first" if is_first else "level", own, own)

    @cached_property
    def is_disputed(self) -> bool:
        """Whether another study found the opposite of what the headline's did."""
        study = self.study
        if study is None or not study.contest.decision:
            return False
        return len(self._beaten_in(study)) < len(study.contest.decision.dropped)

    @cached_property
    def fresh_check(self) -> FreshSeedCheck | None:
        """How the leader did on fresh seeds, or None if it has not been trained on any."""
        leader, fresh = self.board.leader, self.fresh
        if leader is None or fresh is None or fresh.by_run:
            return None
        own = next((row for row in fresh.all_rows if leader.key in row.group.confirms), None)
        if own is None:
            return None
        if by_study := self._check_by_study(fresh, own):
            return by_study
        if any(row.statuses["training"] for row in fresh.all_rows):
            return FreshSeedCheck("training", own, own)
        if own.provisional or not (own.sample or own.failed):
            return None
        top = fresh.leader or own
        if not own.sample or (top.sample and top.sample.mean != own.sample.mean):
            if own.sample and any(member.run.study for member in own.members):
                is_clear = LeadTests(fresh).lead(top, own).finding == "clear"
                return FreshSeedCheck("lost" if is_clear else "level", own, top)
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
        return self.leader_dropped or (self.fresh_check is not None and self.fresh_check.status == "lost")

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

    def _tiers(self) -> list[list[RowWeights]]:
        """The rows' weights: those of the study's winner, then the rest, and last those of dropped rows."""
        rows = self._by_preference()
        on_score = [one for one in self.studies if same_score(one.contest.scoring, self.board.scoring)]
        if not on_score:
            return [list(map(attrgetter("weights"), rows))]
        beaten, main = {study: self._beaten_in(study) for study in on_score}, self.study
        winner = main.verdict.winner if main and self._leaders_name(main) and not self.is_disputed else None
        tiers: list[list[RowWeights]] = [[], [], []]
        studied = self.board.studies.groups
        for row in rows:
            if row.group.id not in studied:
                tiers[1].append(row.weights)
                continue
            studies = self.board.studies.of(row.group)
            if winner and main in studies and main and main.name_of(row.group) == winner:
                tiers[0].append(row.weights)
            else:
                is_beaten = any(study.name_of(row.group) in beaten.get(study, ()) for study in studies)
                tiers[2 if is_beaten else 1].append(row.weights)
        return tiers

    @cached_property
    def _weights_of_tuning(self) -> list[GroupMember]:
        """For a sweep that has ended in a study of its own: the weights that this recommends."""
        sweep = self._selected.whole_sweep
        study = self.board.studies.get(closing_study_id(sweep)) if sweep else None
        if study is None or study.record.is_open or not study.seeds or self._asked.given():
            return []
        found = members_by_weights(self.board.snapshot, study.record, study.contest)
        return [member for member in found if member.run.group in self.board.group_labels]

    @cached_property
    def best_run(self) -> GroupMember | None:
        """The run with the best weights, if any run has weights."""
        if self.board.by_run and self.board.studies.all:
            # Studies judge configurations, and `/best` goes by them.
            return TaskResult(self.board.snapshot, self._selected, self._asked).best_run
        if self._weights_of_tuning or self.board.studies.get(self._selected.study):
            return next(iter(self.runs_by_weights()), None)
        return next(filter(None, map(best_run, self._tiers())), None)

    def runs_by_weights(self) -> list[GroupMember]:
        """The runs that have weights, the best first. A tie goes to the better configuration."""
        if study := self.board.studies.get(self._selected.study):
            ranked = runs_by_weights([row.weights for row in self._by_preference()])
            selected, order = {member.run.id for member in ranked}, ranked if self._asked.given() else None
            return weights_of_study(self.board.snapshot, study.record, study.contest, selected, order)
        tiers = map(runs_by_weights, self._tiers())
        return self._weights_of_tuning or [member for tier in tiers for member in tier]
