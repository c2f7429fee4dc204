"""What studies have found about a board's rows.

A board's own test assumes that the number of seeds was fixed beforehand. A study goes on or stops according
to its scores, so its own rule judges its variants, and the board's test may rest only on its first batch.
So where two rows hold a study's seeds and no study compared them on this score, a lead must be clear twice:
on all seeds, and without those that came after the first batch.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from rlboard.app.analytics.ranking.best_run import rank_weights, runs_by_weights
from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring
from rlboard.study.advance import with_next_look
from rlboard.study.record import Contest, StudyRecord, Variant
from rlboard.study.verdicts import StudyVerdict, verdict_of

PairOutcome = Literal["better", "worse", "equivalent", "open", "disputed"]


def same_score(a: Scoring, b: Scoring) -> bool:
    """Whether two scorings, both with their metric filled in, give every run the same score and order."""

    def meaning(scoring: Scoring) -> tuple[object, ...]:
        if scoring.is_test:
            return scoring.test_metric, scoring.direction
        return scoring.score, scoring.rank_by, scoring.direction, scoring.budget, scoring.window

    return meaning(a) == meaning(b)


def _as_trained(snapshot: Snapshot, run: Run) -> GroupMember:
    """A run as the study trained it, before any extension."""
    return snapshot.groups[next(iter(run.earlier_groups), run.group)].members[run.id]


def _members(snapshot: Snapshot, record: StudyRecord, variant: Variant) -> list[GroupMember]:
    runs = (snapshot.runs.get(record.runs[position]) for position in variant.positions)
    return [_as_trained(snapshot, run) for run in runs if run]


def members_by_weights(snapshot: Snapshot, record: StudyRecord, contest: Contest) -> list[GroupMember]:
    """The runs with weights of the variants that remain, the best first. As on a board, no test chooses."""
    scoring = contest.scoring
    if scoring.is_test:
        scoring = dataclasses.replace(scoring, score="final", rank_by=f"eval_{scoring.measure}")
    rows = []
    for variant in contest.live:
        members = _members(snapshot, record, variant)
        if members and not variant.baseline:
            summaries = zip(members, summaries_of(snapshot, members, scoring), strict=True)
            rows.append(rank_weights(members, {member.run.id: one for member, one in summaries}, scoring))
    return runs_by_weights(rows)


def weights_of_study(
    snapshot: Snapshot,
    record: StudyRecord,
    contest: Contest,
    selected: Container[str],
    ranked: Sequence[GroupMember] | None = None,
) -> list[GroupMember]:
    """The `selected` runs among `members_by_weights`. If `ranked` is given, they come in its order."""
    remaining = members_by_weights(snapshot, record, contest)
    eligible = {member.run.id for member in remaining if member.run.id in selected}
    return [member for member in (remaining if ranked is None else ranked) if member.run.id in eligible]


def up_to_date(snapshot: Snapshot, record: StudyRecord, contest: Contest) -> Contest:
    """The contest with the look that is due, if its batch has ended and the controller has yet to come by.

    So a program that has waited for the runs reads their verdict. The look depends only on the scores.
    """
    if not record.is_open or contest.has_baseline or not record.is_batch_queued(contest):
        return contest
    positions = [position for variant in contest.variants for position in record.next_batch(contest, variant)]
    runs = [run for position in positions if (run := snapshot.runs.get(record.runs[position]))]
    if len(runs) < len(positions) or any(run.state not in ("finished", "failed") for run in runs):
        return contest
    is_first_of_scripts = not contest.decision and any(run.is_script for run in runs)
    if is_first_of_scripts or any("cut_eval_return" in run.keys for run in runs):
        return contest
    summaries = summaries_of(snapshot, list(map(snapshot.member, runs)), contest.scoring)
    scores = [
        None if run.state == "failed" or summary.diverged else summary.scores[contest.scoring.score_name]
        for run, summary in zip(runs, summaries, strict=True)
    ]
    return with_next_look(record, contest, dict(zip(positions, scores, strict=True)))


class RankedStudy:
    """A study on one environment, with its variants matched to groups."""

    def __init__(self, snapshot: Snapshot, record: StudyRecord, contest: Contest) -> None:
        self.record, self.contest = record, up_to_date(snapshot, record, contest)
        claims: dict[str, set[str]] = defaultdict(set)
        self.groups: dict[str, str] = {}
        """By a variant's name, the group that it stands for: the row that it repeats, or else its own."""
        for variant in contest.variants:
            groups = [variant.confirms] if variant.confirms else []
            runs = (snapshot.runs.get(record.runs[position]) for position in variant.positions)
            if run := next(filter(None, runs), None):
                member = _as_trained(snapshot, run)
                groups += [member.configuration, member.run.group]
            for group in groups:
                claims[group].add(variant.name)
                if group in snapshot.groups:
                    self.groups.setdefault(variant.name, group)
        # Two populations of one row may be two variants, and then neither speaks for the row.
        self.names = {group: min(names) for group, names in claims.items() if len(names) == 1}
        """By a group's id, the variant with its configuration."""

    def name_of(self, group: Group) -> str | None:
        return self.names.get(group.id) or self.names.get(group.first.configuration)

    @cached_property
    def verdict(self) -> StudyVerdict:
        return verdict_of(self.record, self.contest)

    @property
    def seeds(self) -> int:
        """The seeds of each variant at the last look."""
        decision = self.contest.decision
        return decision.looks[-1].seeds if decision and decision.looks else 0

    @property
    def is_training(self) -> bool:
        return self.verdict.outcome == "continue" and not self.record.is_waiting(self.contest)

    def beat(self, a: str, b: str) -> bool:
        """Whether it found one variant better than another: as its winner, or in a test between the two."""
        decision = self.contest.decision
        if decision is None or b in decision.remaining:
            return False
        pairs = (pair for look in decision.looks for pair in look.pairs)
        return decision.winner == a or any(pair.ahead == a and b in (pair.a, pair.b) for pair in pairs)

    def outcome(self, a: str, b: str) -> PairOutcome:
        if self.beat(a, b) or self.beat(b, a):
            return "better" if self.beat(a, b) else "worse"
        verdict = self.verdict
        return "equivalent" if verdict.outcome == "equivalent" and {a, b} <= {*verdict.remaining} else "open"

    def difference(self, a: str, b: str) -> float | None:
        """The mean of `a` minus that of `b`, at the last look that had both."""
        for look in reversed(self.contest.decision.looks if self.contest.decision else []):
            for pair in look.pairs:
                if {pair.a, pair.b} == {a, b}:
                    return pair.difference if pair.a == a else -pair.difference
        return None

    def steps(self, name: str) -> int:
        return next(variant.steps for variant in self.contest.variants if variant.name == name)


class StudiedPair(NamedTuple):
    """What the studies of two rows say of the first against the second. They may have `disputed` it."""

    outcome: PairOutcome
    study: RankedStudy
    a: str
    b: str
    """`a` and `b` are the two rows' names in that study."""
    studies: int


class Studies:
    """The studies of one environment, the newest first."""

    def __init__(self, snapshot: Snapshot, env: str | None) -> None:
        records = filter(None, (place.read() for place in snapshot.studies if place.env == env))
        self.all = [
            RankedStudy(snapshot, record, contest)
            for record in sorted(records, key=lambda record: (record.created_at, record.id), reverse=True)
            for contest in record.contests
            if contest.env == env
        ]
        self.has_runs = any(place.env == env for place in snapshot.studies)
        """Whether any run is a study's. Its record may be missing."""
        self._by_id = {study.record.id: study for study in self.all}
        self._by_group: dict[str, list[RankedStudy]] = {}
        for study in self.all:
            for group in study.names:
                self._by_group.setdefault(group, []).append(study)
        # A group on fresh seeds also stands for the configuration that it repeats.
        tasks = snapshot.envs[env].tasks() if self.all else ()
        fresh = (snapshot.groups[group] for task in tasks for group in task.fresh)
        self.groups = {
            *self._by_group,
            *(one.id for one in fresh if one.first.configuration in self._by_group),
        }
        """The ids of the groups that some study has as a variant."""

    def get(self, study_id: str | None) -> RankedStudy | None:
        return self._by_id.get(study_id or "")

    def of(self, group: Group) -> list[RankedStudy]:
        """The studies that have a group's configuration as a variant."""
        if group.id not in self.groups:
            return []
        found = {*self._by_group.get(group.id, ()), *self._by_group.get(group.first.configuration, ())}
        return sorted(found, key=lambda study: (study.record.created_at, study.record.id), reverse=True)

    def between(self, a: Group, b: Group, scoring: Scoring | None) -> StudiedPair | None:
        """What the studies on this score, or with None on any, have found of two groups."""
        found = []
        for study in self.of(b):
            ours, theirs = study.name_of(a), study.name_of(b)
            is_on_score = scoring is None or same_score(study.contest.scoring, scoring)
            if ours and theirs and ours != theirs and is_on_score:
                found.append(StudiedPair(study.outcome(ours, theirs), study, ours, theirs, 1))
        if not found:
            return None
        decisive = [pair for pair in found if pair.outcome in ("better", "worse")]
        pair = (decisive or [pair for pair in found if pair.outcome == "equivalent"] or found)[0]
        is_disputed = len({pair.outcome for pair in decisive}) > 1
        return pair._replace(outcome="disputed" if is_disputed else pair.outcome, studies=len(found))

    def unplanned(self, row: RowResult) -> set[str]:
        """The row's runs that are there because of earlier scores: all of studies but the first batch."""
        if not self.has_runs:
            return set()
        runs = {member.run.id: member.run.study for member in row.members if member.run.study}
        studies = [study for study in map(self._by_id.get, set(runs.values())) if study]
        if not studies:
            return set(runs)
        first = min(studies, key=lambda study: (study.record.created_at, study.record.id))
        batch = (place for one in first.contest.variants for place in one.positions[: first.record.min_seeds])
        return runs.keys() - {first.record.runs[place] for place in batch}
