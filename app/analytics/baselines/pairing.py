"""Lining up the test episodes of some seeds with a baseline's, or finding why that cannot be done."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.analytics.baselines.rows import BaselineRow, info_mismatch
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring, counted_score
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.grouping.tasks import EnvTask
from rlboard.app.index.runs import Run
from rlboard.rundir.baselines import read_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import EpisodeRecord, read_episodes
from rlboard.rundir.evaluations import read_played
from rlboard.spec.measures import RETURN, measure_of_metric
from rlboard.study.comparability import EQUAL_LENGTHS
from rlboard.wording import count

Values = dict[tuple[int, bytes], float]
"""One measure of some episodes, by the seed and the options that each was reset with."""


class Unpaired(Exception):
    """Why there is no paired verdict, in words that can end a sentence."""


class Pairing(NamedTuple):
    """The values of the episodes that all have played."""

    seeds: dict[str, NDArray[np.float64]]
    """By run id."""
    baseline: NDArray[np.float64]
    is_partial: bool
    """Whether some of them played further episodes, which are left out."""


def _test_episodes(board: Board, run: Run) -> list[EpisodeRecord] | None:
    folder = Path(run.path)
    with suppress(OSError, msgspec.MsgspecError):
        if isinstance(board.scoring, NamedScoring):
            scored = counted_score(board.snapshot, run, board.scoring.name)
            return read_played(folder / scored.folder) if scored else None
        if run.baseline:
            return read_baseline_episodes(folder)
        if run.best and (weights := read_index(folder).find(str(run.best.step))):
            return read_episodes(folder, "test", weights)
    return None


def _values(board: Board, group: Group, members: Sequence[GroupMember]) -> list[Values | None]:
    """Each member's values, or None where its episodes were not kept. They are cached in the group."""
    measure = board.scoring.measure

    def read(run: Run) -> Values | None:
        if (episodes := _test_episodes(board, run)) is None:
            return None
        values = {}
        for episode in episodes:
            if (value := episode.score if measure == RETURN else episode.measures.get(measure)) is not None:
                values[episode.seed, msgspec.json.encode(episode.options, order="sorted")] = value
        return values

    known: dict[str, Values | None] = group.remember(("episodes", board.scoring.test_metric), dict)
    for member in members:
        if known.get(member.run.id) is None:
            known[member.run.id] = read(member.run)
    return [known[member.run.id] for member in members]


def _tested_on(board: Board, group: Group) -> EnvTask:
    tasks = board.snapshot.envs[board.task.env].tasks(True)
    return next(of_task.task for of_task in tasks if group.id in of_task.all_ids)


def _check_same_test(board: Board, label: str, group: Group, runs: list[Run], baseline: BaselineRow) -> None:
    if measure_of_metric(board.metric) is None:
        raise Unpaired(f"{board.metric} is not measured on test episodes")
    if not all(run.can.make_env for run in runs):
        raise Unpaired(f"rlboard did not train {label}, so it has not played the same episodes")
    for name, run in ((label, runs[0]), (baseline.label, baseline.member.run)):
        if not run.evaluation.get("test_episodes"):
            raise Unpaired(f"{name} has no test, since its evaluation.test_episodes is 0")
    if mismatch := info_mismatch(board.metric, baseline.group, [group]):
        raise Unpaired(mismatch)
    ours, theirs = _tested_on(board, group), _tested_on(board, baseline.group)
    if ours.is_version_of(theirs) and ours.id != theirs.id:
        raise Unpaired("the two were tested on different versions of the environment's code or data")
    if ours.id != theirs.id:
        raise Unpaired(f"{label} was tested on {ours.label}, and {baseline.label} on {theirs.label}")


def pair(
    board: Board, label: str, group: Group, members: Sequence[GroupMember], baseline: BaselineRow
) -> Pairing:
    """Pair the finished seeds of a group with a baseline. Raises `Unpaired`, and never drops a seed."""
    runs, scoring = [member.run for member in members], board.scoring
    if (state := baseline.member.run.state) != "finished":
        raise Unpaired(f"it is {state}" if state != "failed" else "it failed")
    if not runs:
        raise Unpaired(f"{label} has no finished seed")
    if scoring.budget and any(run.step > EQUAL_LENGTHS * scoring.budget for run in runs):
        raise Unpaired(f"{label} was tested after more steps than the budget")
    if not isinstance(scoring, NamedScoring):
        _check_same_test(board, label, group, runs, baseline)
    found, [theirs] = _values(board, group, members), _values(board, baseline.group, [baseline.member])
    if theirs is None:
        raise Unpaired(f"it has no episodes for {scoring.test_metric}")
    if untested := sum(bool(run.best and run.best.test_return is None) for run in runs) * (None in found):
        raise Unpaired(f"{count(untested, 'seed')} of {label} ended with no test score")
    if missing := found.count(None):
        advice = "as in runs from older releases; score them and the baseline again, under a name"
        raise Unpaired(f"the test episodes of {count(missing, 'seed')} of {label} were not kept, {advice}")
    ours = [values or {} for values in found]
    if not theirs or not all(ours):
        raise Unpaired(f"the test of {label if theirs else baseline.label} gave no {scoring.measure}")
    shared = [episode for episode in theirs if all(episode in values for values in ours)]
    if not shared:
        raise Unpaired(f"{label} was tested on other episodes")
    return Pairing(
        {run.id: np.array([values[key] for key in shared]) for run, values in zip(runs, ours, strict=True)},
        np.array([theirs[key] for key in shared]),
        is_partial=any(len(values) > len(shared) for values in (theirs, *ours)),
    )
