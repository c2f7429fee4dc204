"""A row's result: one score for each whole seed, and an account of the seeds that have none."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple, get_args

from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.analytics.ranking.seeds import Seed, SeedStatus, as_seed, seeds_of
from rlboard.app.analytics.stats.confidence_intervals import Sample
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.runs import expected_return, rank_in_population
from rlboard.app.index.scores import RETURNS, ScoreSummary
from rlboard.app.index.snapshot import Snapshot
from rlboard.queries import Scoring
from rlboard.rundir import checkpoints


class WeightsRank(NamedTuple):
    """Of a run's best weights. The highest is the best."""

    exists: bool
    has_not_failed: bool
    is_bounded: bool
    """False for a loss in episodes that were cut, which would have gone on growing."""
    score: float
    is_validated: bool


NO_WEIGHTS = WeightsRank(False, False, False, -math.inf, False)


class ScoredRun(NamedTuple):
    member: GroupMember
    summary: ScoreSummary
    score: float


@dataclass(frozen=True, slots=True)
class RowResult:
    key: str
    """The id of its group; or on a board of single runs, of its run."""
    group: Group
    members: list[GroupMember]
    """All that it stands for, scored or not, in the order of their seeds."""
    run_ids: list[str]
    counted: list[ScoredRun]
    """Its finished seeds; or if it is provisional, its unfinished ones at the step that they share."""
    failed: list[GroupMember]
    scores: dict[str, float]
    """By run id. On a board, those of the failed seeds are among them."""
    sample: Sample | None
    survivors: Sample | None
    """The sample without the failed seeds."""
    oracle: float | None
    """The oracle's mean return, if it is known for each seed that is counted."""
    provisional: bool
    lacks_metric: bool
    endings: Counter[SeedStatus]
    queued: int
    """Of the seeds whose ending is `training`, those that wait for a slot and are not in `scores`."""
    left_out: int
    """Seeds with returns that give no score here: they are short of the budget, or lack the metric."""
    repeats: int
    population: int
    lengths: list[int]
    """For each seed that is counted, in ascending order: its steps, with those of its population."""
    worst: float
    """The worst value that any of its runs has logged, times the scoring's sign; infinite if none has."""
    weights: list[tuple[WeightsRank, GroupMember]]
    """Its runs that have weights, the best first."""
    merit: WeightsRank
    validation_loss: float
    """The most by which any of its runs' weights scored lower in validation than in their evaluation."""
    is_listed: bool
    order: tuple[float, int, int, str]
    """Sorts the best first, and those with no score last."""

    @property
    def is_testable(self) -> bool:
        return self.sample is not None and self.sample.n > 1 and not self.provisional

    @property
    def usual_length(self) -> int:
        return median_low(self.lengths)


def _score(summary: ScoreSummary, scoring: Scoring) -> float | None:
    return summary.scores[scoring.score_name]


def _ending(seed: Seed, summary: ScoreSummary, scoring: Scoring) -> SeedStatus:
    """What becomes of a seed after the budget makes no difference."""
    if summary.diverged and summary.metric:
        return "failed"
    is_past_budget = scoring.budget is not None and seed.member.run.step >= scoring.budget
    return "finished" if is_past_budget and summary.metric and not scoring.is_test else seed.ending


def _lacks_metric(member: GroupMember, scoring: Scoring) -> bool:
    """Whether it has results, but not the metric that is ranked, nor is it still to log that."""
    if scoring.is_test:
        return bool(member.summary.returns) and member.run.scores["test"] is None
    if scoring.rank_by not in RETURNS:
        return bool(member.run.keys) and scoring.rank_by not in member.run.keys
    is_awaited = scoring.rank_by == "eval_return" and member.is_evaluated
    return bool(member.summary.returns) and scoring.rank_by not in member.summary.returns and not is_awaited


def _goes_by_validation(scoring: Scoring) -> bool:
    """Weights do, unless something other than a high return at the end is asked for."""
    return scoring.goal == "max" and scoring.rank_by in RETURNS and scoring.budget is None


def _validation_loss(members: list[GroupMember]) -> float:
    losses = [0.0]
    for best in (member.run.best for member in members):
        if best and best.eval_return is not None and best.validation_return is not None:
            losses.append(best.eval_return - best.validation_return)
    return max(losses)


def _merit(member: GroupMember, summary: ScoreSummary, scoring: Scoring) -> WeightsRank:
    run = member.run
    if _goes_by_validation(scoring):
        is_validated = run.best is not None and run.best.validation_return is not None
        expected = expected_return(run)
        is_cut = (
            run.best is not None
            and not is_validated
            and run.best.eval_return is None
            and run.best.cut_return is not None
        )
        return WeightsRank(True, not member.has_failed, *checkpoints.rank_key(expected, is_cut), is_validated)
    score = _score(summary, scoring)
    return WeightsRank(
        True, not member.has_failed, True, -math.inf if score is None else scoring.sign * score, False
    )


def scored_until(
    snapshot: Snapshot, seeds: Sequence[ScoredRun], scoring: Scoring, step: int
) -> list[ScoredRun]:
    """As they stood at that step, without those that had no value yet."""
    longer = [each.member for each in seeds if (each.summary.steps or 0) > step]
    earlier = iter(summaries_of(snapshot, longer, dataclasses.replace(scoring, budget=None), step))
    found = []
    for member, summary, _ in seeds:
        then = next(earlier) if (summary.steps or 0) > step else summary
        if (score := _score(then, scoring)) is not None:
            found.append(ScoredRun(member, then, score))
    return found


def _worst(members: list[GroupMember], summaries: dict[str, ScoreSummary], scoring: Scoring) -> float:
    """A test is a return too, so on the task that was trained, a curve's worst value counts for it."""
    values = []
    for run in (member.run for member in members):
        if scoring.is_test:
            values.append(summaries[run.id].scores["test"])
        if not (scoring.is_test and run.evaluation.get("test_env_kwargs")):
            values.append(summaries[run.id].worst)
    return min((scoring.sign * value for value in values if value is not None), default=math.inf)


def _oracle(counted: list[ScoredRun], scoring: Scoring) -> float | None:
    oracles = [each.summary.oracles.get(scoring.score_name) for each in counted]
    known = [each for each in oracles if each is not None]
    return sum(each / len(known) for each in known) if known and len(known) == len(oracles) else None


def _order(key: str, sample: Sample | None, failed: int, scoring: Scoring) -> tuple[float, int, int, str]:
    return (-scoring.sign * sample.mean, failed, -sample.n, key) if sample else (math.inf, failed, 0, key)


def _by_seed(member: GroupMember) -> tuple[int, str, str]:
    seed = str(member.run.seed)
    return len(seed), seed, member.run.id


def _with_weights(members: list[GroupMember]) -> list[GroupMember]:
    """Of a population, only the winner."""
    saved = [each for each in members if each.run.best]
    ranked = sorted(
        (each for each in saved if each.run.search), key=lambda each: rank_in_population(each.run)
    )
    winners = {each.run.sweep: each for each in ranked}
    return [each for each in saved if not each.run.search or each is winners[each.run.sweep]]


def _by_ending(
    seeds: list[Seed], summaries: dict[str, ScoreSummary], scoring: Scoring
) -> dict[SeedStatus, list[GroupMember]]:
    ended: dict[SeedStatus, list[GroupMember]] = {ending: [] for ending in get_args(SeedStatus)}
    for seed in seeds:
        ended[_ending(seed, summaries[seed.member.run.id], scoring)].append(seed.member)
    return ended


def _scored(
    members: list[GroupMember], summaries: dict[str, ScoreSummary], scoring: Scoring
) -> list[ScoredRun]:
    """Those of them that have a score."""
    found = []
    for member in members:
        summary = summaries[member.run.id]
        if (score := _score(summary, scoring)) is not None:
            found.append(ScoredRun(member, summary, score))
    return found


def _so_far(
    snapshot: Snapshot,
    ended: dict[SeedStatus, list[GroupMember]],
    summaries: dict[str, ScoreSummary],
    scoring: Scoring,
) -> list[ScoredRun]:
    """Unfinished seeds at the step that they share. Those that have stopped count only if none trains."""
    for members in (ended["training"], ended["cancelled"], ended["cut_short"]):
        if unfinished := _scored(members, summaries, scoring):
            shared_step = min(each.summary.steps or 0 for each in unfinished)
            return scored_until(snapshot, unfinished, scoring, shared_step)
    return []


def _stand(
    snapshot: Snapshot, group: Group, summaries: dict[str, ScoreSummary], scoring: Scoring, by_run: bool
) -> RowResult:
    """For those of the group's runs that are in `summaries`."""
    members = sorted(map(group.members.__getitem__, summaries), key=_by_seed)
    seeds, repeats = ([as_seed(members[0])], 0) if by_run else seeds_of(members)
    every_seed, ended = [seed.member for seed in seeds], _by_ending(seeds, summaries, scoring)

    counted, failed = _scored(ended["finished"], summaries, scoring), ended["failed"]
    has_ended = bool(counted or failed)
    if not (has_ended or scoring.is_test or scoring.budget):
        counted = _so_far(snapshot, ended, summaries, scoring)
    provisional = bool(counted) and not has_ended
    scores = {each.member.run.id: each.score for each in counted}

    # An unfinished seed is counted beside its row, so it is left out only if the budget leaves no row.
    due = every_seed if scoring.budget and not has_ended else ended["finished"]
    left_out = sum(bool(each.summary.returns) and each.run.id not in scores for each in due)
    # A test is played at the end, so only a finished seed can be said to lack one.
    could_have_it = ended["finished"] if scoring.is_test else every_seed
    lacks_metric = not counted and any(_lacks_metric(each, scoring) for each in could_have_it)

    sample = Sample.of(scores.values()) if scores else None
    population = max(seed.population for seed in seeds)
    steps = (each.member.run.step if scoring.is_test else each.summary.steps or 0 for each in counted)
    weights = [(_merit(each, summaries[each.run.id], scoring), each) for each in _with_weights(members)]
    weights.sort(key=lambda each: each[0], reverse=True)
    key = members[0].run.id if by_run else group.id
    return RowResult(
        key=key,
        group=group,
        members=members,
        run_ids=[each.run.id for each in members],
        counted=counted,
        failed=failed,
        scores=scores,
        sample=sample,
        survivors=sample,
        oracle=_oracle(counted, scoring),
        provisional=provisional,
        lacks_metric=lacks_metric,
        endings=Counter({ending: len(each) for ending, each in ended.items()}),
        queued=sum(each.run.state == "queued" and each.run.id not in scores for each in ended["training"]),
        left_out=left_out,
        repeats=repeats,
        population=population,
        lengths=sorted(population * each for each in steps),
        worst=_worst(members, summaries, scoring),
        weights=weights,
        merit=weights[0][0] if weights else NO_WEIGHTS,
        validation_loss=_validation_loss(members) if _goes_by_validation(scoring) else 0.0,
        is_listed=bool(counted or failed or lacks_metric),
        order=_order(key, sample, len(failed), scoring),
    )


def with_failures(standing: RowResult, worst: float, scoring: Scoring) -> RowResult:
    """Each failed seed scores the board's worst value. A row with no finished seed still has no score."""
    scores = standing.scores | {each.run.id: worst for each in standing.failed}
    sample = Sample.of(scores.values()) if standing.counted else None
    order = _order(standing.key, sample, len(standing.failed), scoring)
    return dataclasses.replace(standing, scores=scores, sample=sample, order=order)


def _for_each_run(group: Group, scoring: Scoring) -> Scoring:
    """The members of a population share the budget."""
    size = (group.first.run.search or {}).get("population")
    if scoring.budget is None or not size:
        return scoring
    return dataclasses.replace(scoring, budget=max(scoring.budget // size, 1))


def score_rows(
    snapshot: Snapshot, groups: Sequence[Group], scoring: Scoring, by_run: bool
) -> list[RowResult]:
    """One for each group, or for each run. Only groups that have changed are worked out again.

    The scoring names its metric.
    """
    key = f"{scoring!r} by run: {by_run}"
    known = [group.memo.get(key) for group in groups]
    stale = [place for place, each in enumerate(known) if each is None]
    by_scoring: dict[Scoring, list[int]] = defaultdict(list)
    for place in stale:
        by_scoring[scoring if by_run else _for_each_run(groups[place], scoring)].append(place)
    for own_scoring, places in by_scoring.items():
        members = [member for place in places for member in groups[place].members.values()]
        summaries = iter(summaries_of(snapshot, members, own_scoring))
        for place in places:
            group = groups[place]
            own = {run_id: next(summaries) for run_id in group.members}
            if by_run:
                rows = [{run_id: own[run_id]} for run_id, each in group.members.items() if each.until is None]
            else:
                rows = [own]
            known[place] = group.keep(
                key, [_stand(snapshot, group, row, own_scoring, by_run) for row in rows]
            )
    return [standing for each in known for standing in each or ()]
