"""Comparing two configurations: whether one is better than the other, and how sure that is."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rlboard.app.analytics.baselines.comparison import baseline_pair
from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.baselines.verdicts import PairedFinding, PairedVerdict
from rlboard.app.analytics.filters.selection import SelectedTask, select_tasks
from rlboard.app.analytics.leaderboard import warnings_for
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.criteria import as_the_runs_chose
from rlboard.app.analytics.ranking.headline import ONE_SEED, PROVISIONAL, TOO_CLOSE, equal_seeds
from rlboard.app.analytics.ranking.rescoring import check_metric
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.study_words import UNPLANNED, pair_clause
from rlboard.app.analytics.ranking.verdicts import Finding, Lead, LeadTests
from rlboard.app.analytics.stats.bootstrap import probability_of_improvement, unit_weights
from rlboard.app.analytics.ties import Tie, tie_between
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import InvalidInput, WrongState
from rlboard.queries import Goal, RunQuery, Scoring
from rlboard.stats.confidence_intervals import Sample, mean_interval, welch_interval

Letter = Literal["a", "b"]

_PAIRED_FINDINGS: dict[PairedFinding, Finding | Literal["unpaired"]] = {
    "better": "clear",
    "worse": "clear",
    "close": "close",
    "equal": "close",
    "equivalent": "equivalent",
    "failures": "failures",
    "one seed": "one seed",
    "unpaired": "unpaired",
}


@dataclass(frozen=True)
class Side:
    """One of the two configurations, with its mean score and that mean's 95% confidence interval."""

    group: str
    label: str
    score: float
    low: float | None
    high: float | None
    equal_seeds: str | None
    n: int
    failed: int
    training: int
    queued: int
    """How many of the seeds in `training` wait for a slot."""
    cancelled: int
    pruned: int
    cut_short: int
    steps: int
    scores: dict[str, float]
    """Each seed's score, by run id. A failed seed has the board's worst value."""


@dataclass(frozen=True)
class Comparison:
    """The difference between two configurations of one task, and the verdict on it."""

    env: str | None
    task: str
    metric: str
    goal: Goal
    difference: float
    """a's mean minus b's. `low` and `high` are its 95% interval: Welch's, or a paired one."""
    low: float | None
    high: float | None
    probability_of_improvement: float
    verdict: str
    finding: Finding | Literal["unpaired"]
    """The verdict in one word, for programs."""
    winner: Letter | None
    config_diff: dict[str, dict[str, Any]]
    a: Side
    b: Side
    warnings: list[str]
    paired: PairedVerdict | None = None
    """Where a side is a baseline, the verdict on the test episodes. The other fields then follow it."""
    study: str | None = None
    """The id of a study of the two. One on the same score has the last word in `finding` and `winner`."""
    study_text: str | None = None
    """A sentence on what studies have found of the two, or on why their seeds give no verdict here."""
    ties: list[Tie] = dataclasses.field(default_factory=list)
    """If it is too close to call, one tie, with the study that would settle it."""


def _task_with(tasks: list[SelectedTask], group_id: str, field: str) -> SelectedTask:
    for task in tasks:
        if any(group.id == group_id for group in (*task.groups, *task.fresh, *task.baselines)):
            return task
    raise InvalidInput(field, "none of its runs matches the filters")


def _board(snapshot: Snapshot, query: RunQuery, ids: tuple[str, str], scoring: Scoring) -> Board:
    """The board that the two are on, so that a comparison says what the leaderboard says."""
    first, second = snapshot.group(ids[0], "a").first.run, snapshot.group(ids[1], "b").first.run
    if first.env != second.env:
        raise InvalidInput("b", f"is on {second.env}, and a is on {first.env}; see /aggregate")
    if not (query.env or query.no_env):
        query = dataclasses.replace(query, env=first.env, no_env=first.env is None)
    tasks = select_tasks(snapshot, query, scoring.played_on, with_untrained=True)
    ours, theirs = _task_with(tasks, ids[0], "a"), _task_with(tasks, ids[1], "b")
    if ours is not theirs:
        tasks_differ = f"is on {theirs.task.label}, and a is on {ours.task.label}"
        cause = f"{tasks_differ}; the returns of different tasks cannot be compared"
        cause += " until their runs are scored again on one"
        is_version = ours.task.is_version_of(theirs.task)
        raise InvalidInput("b", f"{cause}, but their code can: see /code/diff" if is_version else cause)
    if first.confirms and second.confirms:
        groups = ours.fresh
    else:
        groups = [*ours.groups, *(group for group in ours.fresh if group.id in ids)]
    if not groups:
        scoring = as_the_runs_chose(scoring, ours.baselines)
    board = Board(snapshot, ours.task, groups, scoring)
    both = [row for row in board.all_rows if row.key in ids]
    if any(row.lacks_metric for row in both) and not (scoring.rank_by or scoring.is_test):
        other = "train_return" if board.metric == "eval_return" else "eval_return"
        if all(any(other in member.summary.returns for member in row.members) for row in both):
            return Board(snapshot, ours.task, groups, dataclasses.replace(scoring, rank_by=other))
    return board


def _scored(board: Board, group_id: str, field: str) -> tuple[RowResult, Sample]:
    """One side's row and its seeds' scores. Raises `WrongState` if it has no score."""
    found = next(row for row in board.all_rows if row.key == group_id)
    if found.sample is not None:
        return found, found.sample
    if found.failed:
        why = "its runs failed"
    elif found.lacks_metric:
        why = f"its runs have no {board.metric}"
    else:
        why = "none of its runs has a value for this score and budget"
    raise WrongState(f"{field}: {board.label(found)} has no score, because {why}")


def _side(board: Board, row: RowResult, sample: Sample) -> Side:
    low, high = mean_interval(sample) or (None, None)
    return Side(
        group=row.key,
        label=board.label(row),
        score=sample.mean,
        low=low,
        high=high,
        equal_seeds=equal_seeds(row),
        n=sample.n,
        failed=len(row.failed),
        training=row.statuses["training"],
        queued=row.queued,
        cancelled=row.statuses["cancelled"],
        pruned=row.statuses["pruned"],
        cut_short=row.statuses["cut_short"],
        steps=row.lengths[0],
        scores=row.scores,
    )


def _verdict(lead: Lead, ahead: Letter, behind: Letter) -> str:
    match lead.finding:
        case "clear":
            return f"{ahead} is better than {behind}"
        case "equivalent":
            return "a and b are equivalent"
        case "close" if lead.studied or lead.is_unplanned:
            return TOO_CLOSE
        case "failures":
            return f"{ahead} is ahead only with failures counted"
        case "steps":
            return f"{ahead} is ahead {lead.after_more_steps}"
        case "one seed":
            return ONE_SEED
        case "provisional":
            return PROVISIONAL
    return f"{TOO_CLOSE}: the difference may be chance, and more seeds would narrow it"


def _probability_of_improvement(a: RowResult | Side, b: RowResult | Side, sign: int) -> float:
    ours, theirs = ({"": sign * np.array(list(row.scores.values()))} for row in (a, b))
    return float(probability_of_improvement(ours, theirs)(unit_weights(ours), unit_weights(theirs))[0])


def _config_diff(a: Group, b: Group) -> dict[str, dict[str, Any]]:
    ours, theirs = a.first.settings, b.first.settings
    differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    return {key: {"a": ours.get(key), "b": theirs.get(key)} for key in differing}


def _paired_side(board: Board, row: RowResult | BaselineRow, scores: dict[str, float]) -> Side:
    sample = Sample.of(scores.values())
    if isinstance(row, BaselineRow):
        counts = dict.fromkeys(
            ("failed", "training", "queued", "cancelled", "pruned", "cut_short", "steps"), 0
        )
        return Side(
            row.group.id, row.label, sample.mean, None, None, "a fixed policy", 1, **counts, scores=scores
        )
    return _side(board, dataclasses.replace(row, scores=scores, sample=sample), sample)


def _compare_with_baseline(board: Board, a: Group, b: Group) -> Comparison:
    """Compare on the test episodes, which both have played. The baseline is `b` if it can be."""
    is_flipped = not b.first.run.baseline
    found = baseline_pair(board, b, a, "ba") if is_flipped else baseline_pair(board, a, b, "ab")
    paired, fixed = found.verdict, {found.baseline.member.run.id: found.baseline_score}
    sides = [_paired_side(board, found.row, found.scores), _paired_side(board, found.baseline, fixed)]
    rows = [found.row] if isinstance(found.row, RowResult) else []
    low, high, letters = paired.low, paired.high, list[Letter](("a", "b"))
    if is_flipped:
        sides.reverse()
        letters.reverse()
        if low is not None and high is not None:
            low, high = -high, -low
    return Comparison(
        env=board.task.env,
        task=board.task.id,
        metric=paired.metric if paired.episodes else board.metric,
        goal=board.scoring.direction,
        difference=sides[0].score - sides[1].score,
        low=low,
        high=high,
        probability_of_improvement=_probability_of_improvement(sides[0], sides[1], board.scoring.sign),
        verdict=paired.text,
        finding=_PAIRED_FINDINGS[paired.finding],
        winner={"better": letters[0], "worse": letters[1]}.get(paired.finding),
        config_diff=_config_diff(a, b),
        a=sides[0],
        b=sides[1],
        warnings=warnings_for(board, rows, [group for group in (a, b) if group.first.run.baseline]),
        paired=paired,
        ties=[tie_between(board, rows, [found.baseline])] if rows and paired.finding == "close" else [],
        study=pair.study.record.id if (pair := board.studies.between(a, b, None)) else None,
    )


def compare(snapshot: Snapshot, query: RunQuery, a_group: str, b_group: str, scoring: Scoring) -> Comparison:
    """Compare two groups of one task, by the rules of the leaderboard that they are on."""
    check_metric(snapshot, scoring)
    if a_group == b_group:
        snapshot.group(a_group, "a")
        raise InvalidInput("b", "is the same configuration as a; choose two different ones")
    board = _board(snapshot, query, (a_group, b_group), scoring)
    groups = snapshot.groups[a_group], snapshot.groups[b_group]
    if any(group.first.run.baseline for group in groups):
        return _compare_with_baseline(board, *groups)
    (a, a_sample), (b, b_sample) = _scored(board, a_group, "a"), _scored(board, b_group, "b")
    difference = a_sample.mean - b_sample.mean
    ahead: Letter = "a" if board.scoring.sign * difference >= 0 else "b"
    studies = board.studies
    pair = studies.between(a.group, b.group, board.scoring)
    if pair and pair.outcome in ("better", "worse"):
        ahead = "a" if pair.outcome == "better" else "b"
    lead = LeadTests(board).lead(a, b) if ahead == "a" else LeadTests(board).lead(b, a)
    told = []
    if pair := pair or studies.between(a.group, b.group, None):
        told.append(pair_clause(pair, board.scoring, board.label(a), board.label(b)))
    if lead.is_unplanned:
        told.append(f"{UNPLANNED}, and those that it had planned from the start show no clear lead")
    text = "; ".join(told)
    low, high = welch_interval(a_sample, b_sample) or (None, None)
    return Comparison(
        env=board.task.env,
        task=board.task.id,
        metric=board.metric,
        goal=board.scoring.direction,
        difference=difference,
        low=low,
        high=high,
        probability_of_improvement=_probability_of_improvement(a, b, board.scoring.sign),
        verdict=_verdict(lead, ahead, "b" if ahead == "a" else "a"),
        finding=lead.finding,
        winner=ahead if lead.finding == "clear" else None,
        config_diff=_config_diff(a.group, b.group),
        a=_side(board, a, a_sample),
        b=_side(board, b, b_sample),
        warnings=warnings_for(board, [a, b]),
        ties=[tie_between(board, [a, b])] if lead.finding == "close" else [],
        study=pair.study.record.id if pair else None,
        study_text=f"{text[0].upper()}{text[1:]}." if text else None,
    )
