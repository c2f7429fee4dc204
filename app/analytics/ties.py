"""Rows that are too close to call, and the spec of the study that would settle them. Nothing is costed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.studies import same_score
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.analytics.repeatable import template_run, why_not_repeatable
from rlboard.app.index.grouping.groups import Group
from rlboard.queries import Scoring
from rlboard.spec.measures import measure_of_metric

MOST_TIED_ROWS = 5
"""The most trained rows, and the most baselines, that a tie's study takes."""
_ROWS_SEARCHED = 50
"""How far down a board rivals are looked for, so that a board of thousands takes no longer."""


@dataclass(frozen=True)
class TiedRow:
    """One of the rows of a tie."""

    group: str
    label: str
    baseline: bool


@dataclass(frozen=True)
class Tie:
    """A leader, and the rows that are too close to call against it."""

    rows: list[TiedRow]
    """The rows that the study takes, or if there can be none, those that are tied."""
    spec: dict[str, Any] | None
    """The study that would settle it, for `POST /studies`. None if the rows cannot be trained again."""
    notes: list[str]
    """Sentences on what the study leaves out, or on why there can be none."""
    study: str | None
    """The id of the newest study that has all of these rows on this score, and was not cancelled."""


def _study_of(board: Board, groups: Sequence[Group], scoring: Scoring) -> str | None:
    for study in board.studies.of(groups[0]):
        is_abandoned = study.record.cancelled and not study.contest.has_ended
        if (
            not is_abandoned
            and same_score(study.contest.scoring, scoring)
            and all(map(study.name_of, groups))
        ):
            return study.record.id
    return None


def _scoring(board: Board, has_baselines: bool) -> Scoring:
    """The board's scoring. Against a baseline it is the test, as the board's own verdict is."""
    scoring = board.scoring
    if has_baselines:
        return Scoring(score="test", rank_by=scoring.test_metric, goal=scoring.goal)
    return scoring


def _spec(board: Board, groups: Sequence[Group], scoring: Scoring) -> dict[str, Any]:
    projects = {member.run.project for group in groups for member in group.members.values()}
    project = board.snapshot.project or (projects.pop() if len(projects) == 1 else None)
    spec: dict[str, Any] = {"variants": [{"group": group.id} for group in groups], "score": scoring.score}
    return spec | scoring.given() | ({"project": project} if project else {})


def _why_no_study(board: Board, has_baselines: bool) -> str | None:
    if isinstance(board.scoring, NamedScoring):
        return f"A study cannot rank by {board.metric}, since new runs would not have that evaluation."
    if has_baselines and not measure_of_metric(board.metric):
        return f"A baseline cannot be judged on {board.metric}."
    return None


def tie_between(
    board: Board, rows: Sequence[RowResult], baselines: Sequence[BaselineRow] = (), notes: Sequence[str] = ()
) -> Tie:
    """The tie of these rows, of which the first is the one that the others are held against."""
    causes = {row.key: why_not_repeatable(board, template_run(row)) for row in rows}
    refusals = [
        f"{board.label(row)} cannot be trained again: {causes[row.key]}." for row in rows if causes[row.key]
    ]
    able = [row for row in rows if not causes[row.key]]
    fixed = [TiedRow(row.group.id, row.label, True) for row in baselines]
    if len(rows) > 1 and not able and len(set(causes.values())) == 1:
        refusals = [
            f"{board.label(rows[0])} cannot be trained again: {causes[rows[0].key]}. Nor can the rest."
        ]
    obstacle = _why_no_study(board, bool(baselines))
    if obstacle or causes[rows[0].key] or len(able) + len(baselines) < 2:
        tied = [TiedRow(row.key, board.label(row), False) for row in rows]
        return Tie([*tied, *fixed], None, [obstacle] if obstacle else refusals, None)
    groups = [*(row.group for row in able), *(row.group for row in baselines)]
    scoring = _scoring(board, bool(baselines))
    return Tie(
        rows=[*(TiedRow(row.key, board.label(row), False) for row in able), *fixed],
        spec=_spec(board, groups, scoring),
        notes=[*notes, *refusals],
        study=_study_of(board, groups, scoring),
    )


def _rivals(result: TaskResult, leader: RowResult) -> tuple[list[RowResult], list[str]]:
    """The best rows that are too close to call against the leader, and words for any that are left out."""
    doubt, ranked = result.lead_tests.main_doubt, result.board.ranked
    if doubt is None or doubt[0].finding in ("one seed", "provisional"):
        return [], []
    rivals: list[RowResult] = []
    for row in ranked[:_ROWS_SEARCHED]:
        if row is not leader and result.lead_tests.lead(leader, row).finding == "close":
            if len(rivals) == MOST_TIED_ROWS - 1:
                return rivals, [f"More rows are tied. The study takes the best {MOST_TIED_ROWS}."]
            rivals.append(row)
    if not rivals and doubt[0].finding == "close":
        rivals = [doubt[1]]
    is_cut = len(ranked) > _ROWS_SEARCHED
    return rivals, [f"Only the best {_ROWS_SEARCHED} rows were searched for ties."] if is_cut else []


def ties_of(result: TaskResult) -> list[Tie]:
    """A board's ties: the leader's with other trained rows, and then its tie with baselines.

    They are one if the board ranks by the test, since a baseline is judged on that.
    """
    board, leader, standing = result.board, result.board.leader, result.baselines
    if leader is None or board.by_run:
        return []
    rivals, notes = _rivals(result, leader)
    close = {group for group, verdict in standing.verdicts.items() if verdict.finding == "close"}
    baselines = [row for row in standing.rows if row.group.id in close][:MOST_TIED_ROWS]
    if rivals and baselines and board.scoring.is_test:
        return [tie_between(board, [leader, *rivals], baselines, notes)]
    ties = [tie_between(board, [leader, *rivals], notes=notes)] if rivals else []
    return [*ties, tie_between(board, [leader], baselines)] if baselines else ties
