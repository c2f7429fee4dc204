"""A baseline's row on a board. It has one score for any budget, and is in none of the board's tests."""

from collections.abc import Sequence
from typing import NamedTuple

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring, counted_score
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.scores import recent_mean
from rlboard.spec.measures import key_of_metric, measure_of_metric
from rlboard.spec.metrics import is_of_a_game


class BaselineRow(NamedTuple):
    """A baseline, and its score on one board."""

    group: Group
    member: GroupMember
    """The run that stands for it. Any others in its group only repeat that one."""
    label: str
    score: float | None
    why_unscored: str | None


def standing_run(group: Group) -> GroupMember:
    """A baseline's newest finished run, or else its newest. One that has been scored again comes first."""

    def precedence(member: GroupMember) -> tuple[bool, int, str]:
        return member.run.state == "finished", len(member.run.evaluations), member.run.created_at or ""

    return max(group.members.values(), key=precedence)


def level_key(member: GroupMember, metric: str) -> str:
    """The key that holds a metric. A baseline's `eval_` values stand for the `train_` ones too.

    In a turn-based game they do not, since training is self-play, and the baseline played the opponent.
    """
    is_swapped = member.run.baseline and metric.startswith("train_") and bool(measure_of_metric(metric))
    is_swapped = is_swapped and not is_of_a_game(member.run.keys)
    return f"eval_{measure_of_metric(metric)}" if is_swapped else metric


def last_step_of_task(snapshot: Snapshot, baseline: GroupMember) -> int:
    """How far a baseline's level line goes: to the end of the longest run on its task."""
    tasks = snapshot.envs[baseline.run.env].tasks()
    ids = (id_ for task in tasks if baseline.run.group in task.baselines for id_ in task.all_ids)
    return max(
        (member.run.step for id_ in ids for member in snapshot.groups[id_].members.values()), default=0
    )


def level_of(snapshot: Snapshot, group: Group, metric: str) -> float | None:
    """A baseline's value of a metric."""
    member = standing_run(group)
    key = level_key(member, metric)
    if member.run.state != "finished" or key not in member.run.keys:
        return None
    return group.remember(("level", key), lambda: recent_mean(snapshot.curves([(member, key)])[0], last=1))


def info_mismatch(metric: str, baseline: Group, others: Sequence[Group]) -> str | None:
    """Words for how a baseline adds up the metric's key of `info` in a way that none of the others does."""
    key = key_of_metric(metric)
    theirs = {
        group.first.run.info.get(key, "last") for group in others if key and group.first.run.can.make_env
    }
    if key is None or not theirs or (ours := baseline.first.run.info.get(key, "last")) in theirs:
        return None
    return f"it takes the {ours} of info's {key}, and the runs take the {' or '.join(sorted(theirs))}"


def baseline_row(board: Board, group: Group) -> BaselineRow:
    member, label = standing_run(group), board.group_labels[group.id]
    if member.run.state != "finished":
        return BaselineRow(group, member, label, None, member.run.state)
    if isinstance(board.scoring, NamedScoring):
        scored = counted_score(board.snapshot, member.run, board.scoring.name)
        score = scored.scores.get(board.metric) if scored else None
    elif mismatch := info_mismatch(board.metric, group, board.groups):
        return BaselineRow(group, member, label, None, mismatch)
    else:
        score = level_of(board.snapshot, group, board.metric)
    return BaselineRow(group, member, label, score, f"no {board.metric}" if score is None else None)


def baseline_rows(board: Board, groups: Sequence[Group]) -> list[BaselineRow]:
    """The best first, and those with no score last."""
    rows = [baseline_row(board, group) for group in groups]
    return sorted(
        rows, key=lambda row: (row.score is None, -board.scoring.sign * (row.score or 0), row.label)
    )
