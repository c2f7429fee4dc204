"""Scoring runs from their points, where the scores that the index keeps are not the ones asked for."""

import dataclasses
from collections.abc import Sequence

import msgspec

from rlboard.app.analytics.ranking.named_scores import (
    NamedScoring,
    may_be_named_metric,
    named_summary,
    settled,
)
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.readers.protocol import Series
from rlboard.errors import InvalidInput
from rlboard.queries import DEFAULT_WINDOW, Scoring
from rlboard.scores import RETURNS, ScoreSummary, after_early_stop, keys_to_score, summarise_run
from rlboard.spec.measures import RETURN, measure_of_metric
from rlboard.spec.metrics import METRICS, pct_oracle
from rlboard.spec.validation import unknown

_RUNS_PER_READ = 200


def check_metric(snapshot: Snapshot, scoring: Scoring) -> None:
    """Refuse to rank by a metric that no run has logged, unless it is one that rlboard logs."""
    metric = scoring.rank_by
    if not metric or (metric in METRICS and measure_of_metric(metric) in (None, RETURN)):
        return
    if may_be_named_metric(snapshot, metric):
        return
    # A run's test, or the metric that it chooses its weights on, may be yet to come.
    measure = measure_of_metric(metric)
    names = {metric, f"eval_{measure}", scoring.test_metric} if measure and scoring.is_test else {metric}
    runs = snapshot.runs.values()
    if not any(run.criterion.metric in names or not names.isdisjoint(run.keys) for run in runs):
        logged = {key for run in snapshot.runs.values() for key in run.keys}
        raise InvalidInput("rank_by", unknown("metric", metric, sorted(logged | set(RETURNS))))


def _is_kept(member: GroupMember, scoring: Scoring) -> bool:
    """Whether the member's own summary is the one for this scoring."""
    is_usual = scoring.budget is None and scoring.window == DEFAULT_WINDOW and scoring.goal != "min"
    is_return = scoring.measure == RETURN
    return is_usual and is_return and (scoring.is_test or scoring.rank_by in (None, member.summary.metric))


def _test_score(run: Run, summary: ScoreSummary, scoring: Scoring) -> float | None:
    if scoring.measure == RETURN:
        return run.scores["test"]
    return run.best.test_means.get(scoring.measure) if run.can.train and run.best else summary.scores["test"]


def _read_and_score(
    snapshot: Snapshot, members: Sequence[GroupMember], scoring: Scoring, until: int | None
) -> list[ScoreSummary]:
    keys = keys_to_score(scoring)
    wanted = [(member, key) for member in members for key in member.run.keys if key in keys]
    curves: dict[int, dict[str, Series]] = {id(member): {} for member in members}
    for (member, key), curve in zip(wanted, snapshot.curves(wanted), strict=True):
        if len(curve.step):
            curves[id(member)][key] = curve
    summaries = []
    for member in members:
        own_scoring = after_early_stop(scoring, member.run.stop_reason, member.run.step)
        summary = summarise_run(curves[id(member)], own_scoring, member.summary.returns, until)
        if scoring.budget is None or scoring.budget >= member.run.step:
            # The test of the run's present best weights, which may not be the last one that was logged.
            scores = summary.scores | {"test": _test_score(member.run, summary, scoring)}
            summary = msgspec.structs.replace(summary, scores=scores)
        summaries.append(summary)
    return summaries


def summaries_of(
    snapshot: Snapshot, members: Sequence[GroupMember], scoring: Scoring, until: int | None = None
) -> list[ScoreSummary]:
    """Score each member. With `until`, they are scored as they stood at that step."""
    if isinstance(scoring, NamedScoring):
        return [named_summary(snapshot, member.run, member.summary, scoring) for member in members]
    stale = [member for member in members if until is not None or not _is_kept(member, scoring)]
    found: dict[int, ScoreSummary] = {}
    for start in range(0, len(stale), _RUNS_PER_READ):
        batch = stale[start : start + _RUNS_PER_READ]
        found |= zip(map(id, batch), _read_and_score(snapshot, batch, scoring, until), strict=True)
    return [found.get(id(member), member.summary) for member in members]


def rescored(snapshot: Snapshot, runs: Sequence[Run], scoring: Scoring) -> list[Run]:
    """The runs, with the `metric` and `scores` of this scoring."""
    check_metric(snapshot, scoring)
    members = list(map(snapshot.member, runs))
    scoring = settled(snapshot, scoring, {run.env for run in runs})

    def with_scores(member: GroupMember, summary: ScoreSummary) -> Run:
        if summary is member.summary:
            return member.run
        oracle = summary.oracles.get("final")
        share = pct_oracle(summary.scores["final"], oracle)
        return dataclasses.replace(
            member.run, metric=summary.metric, scores=summary.scores, oracle_return=oracle, pct_oracle=share
        )

    return list(map(with_scores, members, summaries_of(snapshot, members, scoring)))
