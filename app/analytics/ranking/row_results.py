"""The result of each row of a board: one score for each seed, and a count of the seeds that have none."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple, get_args

from rlboard.app.analytics.ranking.best_run import RowWeights, rank_weights
from rlboard.app.analytics.ranking.named_scores import NamedScoring, has_failed_evaluation
from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.analytics.ranking.seeds import Seed, SeedStatus, as_seed, seeds_of
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring
from rlboard.scores import RETURNS, ScoreSummary, Summaries
from rlboard.stats.confidence_intervals import Sample

_ByStatus = dict[SeedStatus, list[GroupMember]]


class ScoredRun(NamedTuple):
    """A run with its score on one board."""

    member: GroupMember
    summary: ScoreSummary
    score: float


@dataclass(frozen=True, slots=True)
class RowResult:
    """What the seeds of one row come to under one `Scoring`."""

    key: str
    """The id of its group, or on a board of single runs, of its run."""
    group: Group
    members: list[GroupMember]
    """All its runs, scored or not, in the order of their seeds."""
    counted: list[ScoredRun]
    """Its finished seeds. If it is provisional, its unfinished ones at the step that they share."""
    failed: list[GroupMember]
    scores: dict[str, float]
    """The score of each seed, by run id. On a board, the failed seeds are among them."""
    sample: Sample | None
    survivors: Sample | None
    """The sample without the failed seeds."""
    oracle: float | None
    """The oracle's mean return, if it is known for each seed that is counted."""
    provisional: bool
    """Whether it is scored on unfinished seeds, since none has ended."""
    lacks_metric: bool
    statuses: Counter[SeedStatus]
    queued: int
    """How many of the seeds whose status is `training` wait for a slot and are not in `scores`."""
    left_out: int
    """How many seeds have returns but no score, as they are short of the budget or lack the metric."""
    repeats: int
    """How many runs only repeat the seed of another."""
    population: int
    lengths: list[int]
    """The steps of each counted seed, with those of its population, in ascending order."""
    worst: float
    """The worst value that any of its runs has logged, times the scoring's sign; infinite if none has."""
    weights: RowWeights
    is_listed: bool
    order: tuple[float, int, int, str]
    """The sort key that puts the best first, and rows with no score last."""

    @property
    def is_testable(self) -> bool:
        return self.sample is not None and self.sample.n > 1 and not self.provisional

    @property
    def usual_length(self) -> int:
        return median_low(self.lengths)


def _status(seed: Seed, summary: ScoreSummary, scoring: Scoring) -> SeedStatus:
    """A seed's status under a scoring. What becomes of it after the budget makes no difference."""
    if seed.status == "pruned":
        return "pruned"
    if summary.diverged and summary.metric:
        return "failed"
    is_past_budget = scoring.budget is not None and seed.member.run.step >= scoring.budget
    return "finished" if is_past_budget and summary.metric and not scoring.is_test else seed.status


def _lacks_metric(member: GroupMember, scoring: Scoring) -> bool:
    """Whether a run has results, but has not logged the metric that is ranked and is not due to."""
    if isinstance(scoring, NamedScoring):
        return True
    if scoring.is_test:
        is_untested = member.run.scores["test"] is None or scoring.test_metric not in member.run.keys
        return bool(member.summary.returns) and is_untested
    if scoring.rank_by not in RETURNS:
        is_due = scoring.rank_by == member.run.criterion.metric and "eval_return" not in member.run.keys
        return bool(member.run.keys) and scoring.rank_by not in member.run.keys and not is_due
    is_awaited = scoring.rank_by == "eval_return" and member.is_evaluated
    return bool(member.summary.returns) and scoring.rank_by not in member.summary.returns and not is_awaited


def _with_scores(members: list[GroupMember], summaries: Summaries, scoring: Scoring) -> list[ScoredRun]:
    """The members that have a score, each with that score."""
    found = []
    for member in members:
        summary = summaries[member.run.id]
        if (score := summary.scores[scoring.score_name]) is not None:
            found.append(ScoredRun(member, summary, score))
    return found


def scored_until(
    snapshot: Snapshot, seeds: Sequence[ScoredRun], scoring: Scoring, step: int
) -> list[ScoredRun]:
    """The seeds as they stood at a step, without those that had no value yet."""
    summaries = {seed.member.run.id: seed.summary for seed in seeds}
    longer = [seed.member for seed in seeds if (seed.summary.steps or 0) > step]
    earlier = summaries_of(snapshot, longer, dataclasses.replace(scoring, budget=None), step)
    summaries.update(zip((member.run.id for member in longer), earlier, strict=True))
    return _with_scores([seed.member for seed in seeds], summaries, scoring)


def _worst(members: list[GroupMember], summaries: Summaries, scoring: Scoring) -> float:
    """The worst value that any of the runs has logged, times the scoring's sign.

    A test is a return too, so a curve's worst value counts for a test on the task that was trained.
    """
    values = []
    for run in (member.run for member in members):
        if scoring.is_test:
            values.append(summaries[run.id].scores["test"])
        if not (scoring.is_test and any(map(run.evaluation.get, ("test_env_kwargs", "test_options")))):
            values.append(summaries[run.id].worst)
    return min((scoring.sign * value for value in values if value is not None), default=math.inf)


def _oracle(counted: list[ScoredRun], scoring: Scoring) -> float | None:
    oracles = [seed.summary.oracles.get(scoring.score_name) for seed in counted]
    known = [oracle for oracle in oracles if oracle is not None]
    return sum(oracle / len(known) for oracle in known) if known and len(known) == len(oracles) else None


def _order(key: str, sample: Sample | None, failed: int, scoring: Scoring) -> tuple[float, int, int, str]:
    return (-scoring.sign * sample.mean, failed, -sample.n, key) if sample else (math.inf, failed, 0, key)


def _by_seed(member: GroupMember) -> tuple[int, str, str]:
    seed = str(member.run.seed)
    return len(seed), seed, member.run.id


def _so_far(snapshot: Snapshot, ended: _ByStatus, summaries: Summaries, scoring: Scoring) -> list[ScoredRun]:
    """Score unfinished seeds at the step that they share. Stopped ones count only if none is training."""
    for members in (ended["training"], ended["cancelled"], ended["cut_short"]):
        if unfinished := _with_scores(members, summaries, scoring):
            shared_step = min(seed.summary.steps or 0 for seed in unfinished)
            return scored_until(snapshot, unfinished, scoring, shared_step)
    return []


def _row_result(
    snapshot: Snapshot, group: Group, summaries: Summaries, scoring: Scoring, by_run: bool
) -> RowResult:
    """The result of a row, which has those of the group's runs that are in `summaries`."""
    members = sorted(map(group.members.__getitem__, summaries), key=_by_seed)
    seeds, repeats = ([as_seed(members[0])], 0) if by_run else seeds_of(members)
    every_seed = [seed.member for seed in seeds]
    ended: _ByStatus = {status: [] for status in get_args(SeedStatus)}
    for seed in seeds:
        ended[_status(seed, summaries[seed.member.run.id], scoring)].append(seed.member)

    counted, failed = _with_scores(ended["finished"], summaries, scoring), ended["failed"]
    if counted and isinstance(scoring, NamedScoring):
        # Leaving out the seeds that could not play the task would flatter the rest.
        for member in list(ended["finished"]):
            if has_failed_evaluation(snapshot, member.run, scoring):
                ended["finished"].remove(member)
                failed.append(member)
    has_ended = bool(counted or failed)
    if not (has_ended or scoring.is_test or scoring.budget):
        counted = _so_far(snapshot, ended, summaries, scoring)
    provisional = bool(counted) and not has_ended
    scores = {seed.member.run.id: seed.score for seed in counted}

    # An unfinished seed is counted beside its row, so it is left out only if the budget leaves no row.
    due = every_seed if scoring.budget and not has_ended else ended["finished"]
    left_out = sum(bool(member.summary.returns) and member.run.id not in scores for member in due)
    # A test is played at the end, so only a finished seed can be said to lack one.
    could_have_it = ended["finished"] if scoring.is_test else every_seed
    lacks_metric = not counted and any(_lacks_metric(member, scoring) for member in could_have_it)

    sample = Sample.of(scores.values()) if scores else None
    population = max(seed.population for seed in seeds)
    steps = (seed.member.run.step if scoring.is_test else seed.summary.steps or 0 for seed in counted)
    waiting = (member for member in ended["training"] if member.run.state == "queued")
    key = members[0].run.id if by_run else group.id
    return RowResult(
        key=key,
        group=group,
        members=members,
        counted=counted,
        failed=failed,
        scores=scores,
        sample=sample,
        survivors=sample,
        oracle=_oracle(counted, scoring),
        provisional=provisional,
        lacks_metric=lacks_metric,
        statuses=Counter({status: len(runs) for status, runs in ended.items()}),
        queued=sum(member.run.id not in scores for member in waiting),
        left_out=left_out,
        repeats=repeats,
        population=population,
        lengths=sorted(population * step for step in steps),
        worst=_worst(members, summaries, scoring),
        weights=rank_weights(members, summaries, scoring),
        is_listed=bool(counted or failed or lacks_metric or ended["pruned"]),
        order=_order(key, sample, len(failed), scoring),
    )


def with_failures(row: RowResult, worst: float, scoring: Scoring) -> RowResult:
    """Give each failed seed the board's worst value. A row with no finished seed still has no score."""
    scores = row.scores | {member.run.id: worst for member in row.failed}
    sample = Sample.of(scores.values()) if row.counted else None
    order = _order(row.key, sample, len(row.failed), scoring)
    return dataclasses.replace(row, scores=scores, sample=sample, order=order)


def _for_each_run(group: Group, scoring: Scoring) -> Scoring:
    """The scoring for one run of a group. The members of a population share the budget."""
    size = (group.first.run.search or {}).get("population")
    if scoring.budget is None or not size:
        return scoring
    return dataclasses.replace(scoring, budget=max(scoring.budget // size, 1))


def score_rows(
    snapshot: Snapshot, groups: Sequence[Group], scoring: Scoring, by_run: bool
) -> list[RowResult]:
    """The result of each group, or of each run. The scoring must name its metric.

    Results are cached in the groups, so only groups that have changed are computed again.
    """
    key = f"{scoring!r} by run: {by_run}"
    known = [group.memo.get(key) for group in groups]
    stale: dict[Scoring, list[int]] = defaultdict(list)
    for place, rows in enumerate(known):
        if rows is None:
            stale[scoring if by_run else _for_each_run(groups[place], scoring)].append(place)
    for own_scoring, places in stale.items():
        members = [member for place in places for member in groups[place].members.values()]
        summaries = iter(summaries_of(snapshot, members, own_scoring))
        for place in places:
            group = groups[place]
            own = {run_id: next(summaries) for run_id in group.members}
            parts = [own]
            if by_run:
                parts = [{id_: own[id_]} for id_, member in group.members.items() if member.until is None]
            rows = [_row_result(snapshot, group, part, own_scoring, by_run) for part in parts]
            known[place] = group.keep(key, rows)
    return [row for rows in known for row in rows or ()]
