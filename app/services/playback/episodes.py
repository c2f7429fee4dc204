"""A run's test episodes with their stored returns, beside those of a baseline or another run."""

import math
import statistics
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec

from rlboard.app.index.grouping.tasks import TaskGroups
from rlboard.app.index.index import Index
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.baselines import read_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import EpisodeRecord, read_episodes
from rlboard.spec.baseline import RANDOM
from rlboard.spec.validation import quote

NOBODY = "none"
"""The value of `beside` that asks for the run alone."""
EPISODES_WITHOUT_TEST = 10
_MAX_CHOICES = 200
_STEPS_TO_TYPICAL = 30_000
"""An episode is played after all those before it, so the one that is shown first should be an early one."""


class Side(msgspec.Struct):
    """A run whose episodes are listed, or could be."""

    id: str
    name: str
    baseline: bool
    task: str
    """The label of the task that it is tested on."""
    test_return: float | None


class ListedEpisode(msgspec.Struct, kw_only=True):
    """One test episode. Its numbers are None where the run has not stored them."""

    episode: int
    seed: int | None = None
    options: dict[str, Any] | None = None
    score: float | None = msgspec.field(name="return", default=None)
    length: int | None = None
    beside_return: float | None = None
    difference: float | None = None
    """`return` less `beside_return`, if the two played the same episode."""
    measures: dict[str, float] = {}
    beside_measures: dict[str, float] = {}


class EpisodeList(msgspec.Struct, kw_only=True):
    """A run's test episodes."""

    run: Side
    beside: Side | None
    same_task: bool
    """False if `beside` is tested on another task, where an episode of the same number is another one."""
    beside_episodes: int
    """How many test episodes `beside` has."""
    typical: int
    """An early episode whose difference, or else whose return, is near the median."""
    episodes: list[ListedEpisode]
    info_keys: list[str]
    """The keys of `info` that the run's spec names, starting with the one that it is ranked on."""
    choices: list[Side]
    """Other runs that are tested on this task, with the baselines first."""
    warnings: list[str]


def has_player(run: Run) -> bool:
    """Whether there is something to play the run's episodes with."""
    return run.baseline or (run.can.play and run.best is not None)


def playable_run(index: Index, run_id: str) -> Run:
    """The run as it is now. Refuses one whose episodes rlboard cannot play."""
    index.refresh(run_id)
    if has_player(run := index.run(run_id)):
        return run
    cause = (
        "it has saved no weights"
        if run.can.play
        else f"rlboard did not train it (its source is {run.source})"
    )
    raise WrongState(f"run {run_id} has no episodes to show: {cause}")


def episode_count(run: Run) -> int:
    """The number of the run's test episodes. A run with no test has the first few that a test would play."""
    return int(run.evaluation.get("test_episodes") or EPISODES_WITHOUT_TEST)


def stored_episodes(index: Index, run: Run) -> list[EpisodeRecord]:
    """The episodes of the best weights' test. There are none before the test, or from an early release."""
    folder = index.folder(run.id)
    if run.baseline:
        return read_baseline_episodes(folder) or []
    with suppress(OSError, msgspec.MsgspecError, NotFound):
        if best := read_index(folder).find("best"):
            return read_episodes(folder, "test", best) or []
    return []


def _tested_task(snapshot: Snapshot, run: Run) -> TaskGroups:
    return next(task for task in snapshot.envs[run.env].tasks(tested=True) if run.group in task.all_ids)


def _name(snapshot: Snapshot, run: Run) -> str:
    """The run's name, or where other runs have that too, its configuration and seed."""
    return snapshot.envs[run.env].run_labels.get(run.id, run.name)


def _side(snapshot: Snapshot, run: Run, task: TaskGroups) -> Side:
    return Side(run.id, _name(snapshot, run), run.baseline, task.task.label, run.scores.get("test"))


def _others(snapshot: Snapshot, run: Run, task: TaskGroups) -> list[Run]:
    """The task's other runs in its project: rules, random play, then trained runs, each the best first."""

    def order(other: Run) -> tuple[bool, bool, float, str]:
        score = other.scores.get("test")
        is_random = other.algorithm == RANDOM
        return not other.baseline, is_random, math.inf if score is None else -score, other.id

    groups = set(task.all_ids)
    ids = {run_id for group in groups for run_id in snapshot.groups[group].members} - {run.id}
    runs = (other for run_id in ids if (other := snapshot.runs[run_id]).project == run.project)
    return sorted((other for other in runs if has_player(other) and other.group in groups), key=order)


def _usual_companion(run: Run, others: Sequence[Run]) -> Run | None:
    """For a trained run the task's baseline, and for a baseline the task's best trained run."""
    unlike = (other for other in others if other.baseline != run.baseline)
    return next((other for other in unlike if other.state == "finished"), None)


def _listed(
    number: int, own: Sequence[EpisodeRecord], other: Sequence[EpisodeRecord], same_task: bool
) -> ListedEpisode:
    listed = ListedEpisode(episode=number)
    if number < len(own):
        record = own[number]
        listed.seed, listed.options, listed.length = record.seed, record.options, record.length
        listed.score, listed.measures = record.score, record.measures
    if number < len(other):
        record = other[number]
        listed.beside_return, listed.beside_measures = record.score, record.measures
        if (
            same_task
            and listed.score is not None
            and (record.seed, record.options) == (listed.seed, listed.options)
        ):
            listed.difference = listed.score - record.score
    return listed


def _typical(episodes: Sequence[ListedEpisode]) -> int:
    differences = {row.episode: row.difference for row in episodes if row.difference is not None}
    values = differences or {row.episode: row.score for row in episodes if row.score is not None}
    if not values:
        return 0
    steps_before = [0, *accumulate(row.length or 0 for row in episodes)]
    early = [number for number in values if steps_before[number] <= _STEPS_TO_TYPICAL]
    median = statistics.median(values.values())
    return min(early, key=lambda number: abs(values[number] - median), default=0)


def _info_keys(run: Run) -> list[str]:
    _, is_info, ranked = str(run.evaluation.get("rank_by")).partition("eval_info/")
    return list(dict.fromkeys([*([ranked] if is_info else []), *run.info]))


def _named_companion(index: Index, run_id: str, beside: str) -> Run:
    if beside == run_id:
        raise InvalidInput("beside", "is the run itself; name another")
    try:
        return playable_run(index, beside)
    except NotFound:
        raise NotFound(f"beside: there is no run {quote(beside)}") from None


def list_episodes(index: Index, run_id: str, beside: str | None = None) -> EpisodeList:
    """List a run's test episodes. `beside` is a run's id or `none`, and by default the task's baseline."""
    playable_run(index, run_id)
    other = _named_companion(index, run_id, beside) if beside and beside != NOBODY else None
    snapshot = index.snapshot()
    run = snapshot.run(run_id)
    task = _tested_task(snapshot, run)
    others = _others(snapshot, run, task)
    if other:
        other = snapshot.run(other.id)
    elif not beside:
        other = _usual_companion(run, others)
    other_task = _tested_task(snapshot, other) if other else task
    same_task = other_task.task.id == task.task.id
    warnings = []
    if other and not same_task:
        warnings.append(
            f"These are not the same episodes: this run is tested on {task.task.label}, "
            f"and the one beside it on {other_task.task.label}."
        )
    elif other and other.wrappers != run.wrappers:
        warnings.append(
            "The two runs have different wrappers, so an observation or an action of the same name may mean "
            "something else in each."
        )
    own, theirs = stored_episodes(index, run), stored_episodes(index, other) if other else []
    episodes = [_listed(number, own, theirs, same_task) for number in range(episode_count(run))]
    return EpisodeList(
        run=_side(snapshot, run, task),
        beside=_side(snapshot, other, other_task) if other else None,
        same_task=same_task,
        beside_episodes=episode_count(other) if other else 0,
        typical=_typical(episodes),
        episodes=episodes,
        info_keys=_info_keys(run),
        choices=[_side(snapshot, choice, task) for choice in others[:_MAX_CHOICES]],
        warnings=warnings,
    )
