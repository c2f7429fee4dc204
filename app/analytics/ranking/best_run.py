"""Choosing the best run: the one whose weights `/best` gives, and that a board's headline names.

`rank_weights` ranks the runs within one row of a board, and `best_run` chooses among the rows.
"""

import math
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.runs import Run
from rlboard.queries import Scoring
from rlboard.scores import RETURNS, Summaries
from rlboard.spec.measures import BY_RETURN, Criterion, Rank, key_of_metric


class WeightsRank(NamedTuple):
    """The sort key of a run's best weights. The highest is the best."""

    exists: bool
    has_not_failed: bool
    is_bounded: bool
    """False for a negative return in episodes that were cut off, which would have gone on falling."""
    score: float
    is_validated: bool
    tie_break: float = 0.0
    """The return, where the score is something else."""


_NO_WEIGHTS = WeightsRank(False, False, False, -math.inf, False)


class RowWeights(NamedTuple):
    """The weights of one row's runs."""

    runs: list[tuple[WeightsRank, GroupMember]]
    """The runs that have weights, the best first."""
    best_rank: WeightsRank
    validation_drop: float
    """The most by which any run's weights scored lower in validation than in their evaluation."""


def _expected_return(run: Run) -> float:
    """The best estimate of the return of a run's best weights. The test is never used to choose."""
    known = [run.best.validation_return, run.best.eval_return, run.best.cut_return] if run.best else []
    return next((value for value in (*known, run.scores["final"]) if value is not None), -math.inf)


def _expected_rank(run: Run, criterion: Criterion) -> tuple[Rank, bool]:
    """The rank of a run's best weights on a criterion, and whether it rests on their validation."""
    best = run.best
    if best and best.validation_return is not None:
        return criterion.rank(best.validation_return, best.validation_means), True
    if best and best.eval_return is not None:
        return criterion.rank(best.eval_return, best.eval_means), False
    return Rank(False, -math.inf), False


def rank_in_population(run: Run) -> tuple[object, ...]:
    """The sort key by which a population's winner is highest. With no evaluation, it is `train_return`."""
    final = -math.inf if run.scores["final"] is None else run.scores["final"]
    rank = _expected_rank(run, run.criterion)[0] if run.criterion != BY_RETURN else _expected_return(run)
    return run.state != "failed", run.state != "cancelled", rank, final, -(run.member or 0)


def _rank_by_validation(member: GroupMember) -> WeightsRank:
    best = member.run.best
    assert best
    is_validated = best.validation_return is not None
    is_cut = not is_validated and best.eval_return is None and best.cut_return is not None
    is_bounded, score, _ = BY_RETURN.rank(_expected_return(member.run), {}, is_cut)
    return WeightsRank(True, not member.has_failed, is_bounded, score, is_validated)


def _rank_by_criterion(member: GroupMember, criterion: Criterion) -> WeightsRank:
    rank, is_validated = _expected_rank(member.run, criterion)
    return WeightsRank(True, not member.has_failed, rank.is_sound, rank.score, is_validated, rank.tie_break)


def _rank_by_score(member: GroupMember, summaries: Summaries, scoring: Scoring) -> WeightsRank:
    score = summaries[member.run.id].scores[scoring.score_name]
    signed = -math.inf if score is None else scoring.sign * score
    return WeightsRank(True, not member.has_failed, score is not None, signed, False)


def _candidates(members: list[GroupMember]) -> list[GroupMember]:
    """The runs that have weights. Of a population, only the winner counts."""
    saved = [member for member in members if member.run.best]
    in_populations = [member for member in saved if member.run.search]
    in_populations.sort(key=lambda member: rank_in_population(member.run))
    winners = {member.run.sweep: member for member in in_populations}
    return [member for member in saved if not member.run.search or member is winners[member.run.sweep]]


def _is_validated_on(run: Run, criterion: Criterion) -> bool:
    """Whether the run's validation counts for this: it is the run's own criterion, or comes from `info`."""
    is_from_info = criterion.metric.startswith("eval_") and key_of_metric(criterion.metric) is not None
    return run.can.train and (is_from_info or criterion == run.criterion)


def rank_weights(members: list[GroupMember], summaries: Summaries, scoring: Scoring) -> RowWeights:
    """Rank a row's weights by validation, where that measured what is asked for, and otherwise by score."""
    drops = [0.0]
    criterion = Criterion(scoring.rank_by or "", scoring.direction)
    if isinstance(scoring, NamedScoring):
        # Weights with no such score cannot be said to be good at the task.
        scored = [member for member in members if member.run.best and summaries[member.run.id].metric]
        runs = [(_rank_by_score(member, summaries, scoring), member) for member in scored]
    elif scoring.direction == "max" and scoring.rank_by in RETURNS and scoring.budget is None:
        runs = [(_rank_by_validation(member), member) for member in _candidates(members)]
        for best in (member.run.best for member in members):
            if best and best.eval_return is not None and best.validation_return is not None:
                drops.append(best.eval_return - best.validation_return)
    elif scoring.budget is None and _is_validated_on(members[0].run, criterion):
        runs = [(_rank_by_criterion(member, criterion), member) for member in _candidates(members)]
        for best in filter(None, (member.run.best for member in members)):
            evaluated = criterion.value(best.eval_return, best.eval_means)
            validated = criterion.value(best.validation_return, best.validation_means)
            if evaluated is not None and validated is not None:
                drops.append(criterion.sign * (evaluated - validated))
    else:
        runs = [(_rank_by_score(member, summaries, scoring), member) for member in _candidates(members)]
    runs.sort(key=itemgetter(0), reverse=True)
    return RowWeights(runs, runs[0][0] if runs else _NO_WEIGHTS, max(drops))


def runs_by_weights(rows: Sequence[RowWeights]) -> list[GroupMember]:
    """The runs that have weights, the best first. A tie goes to the earlier row.

    Luck inflates the evaluation that weights were picked on. So until they are validated, they are
    expected to lose as much as any weights on this board have.
    """
    drop = max(map(attrgetter("validation_drop"), rows), default=0.0)
    expected = [
        (rank if rank.is_validated else rank._replace(score=rank.score - drop), member)
        for row in rows
        for rank, member in row.runs
    ]
    return [member for _, member in sorted(expected, key=itemgetter(0), reverse=True)]


def best_run(rows: Sequence[RowWeights]) -> GroupMember | None:
    """The first of `runs_by_weights`, found where possible without sorting them."""
    best = max(rows, key=attrgetter("best_rank"), default=None)
    if best is None or not best.runs:
        return None
    return best.runs[0][1] if best.best_rank.is_validated else runs_by_weights(rows)[0]
