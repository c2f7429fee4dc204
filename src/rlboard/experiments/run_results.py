"""Reading a run's score, curve and test episodes from its folder, with no index.

The scores come from `rlboard.scores`, as a board's do. A run that was extended is read as it stood before,
since that is the run that its experiment asked for.
"""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from rlboard.experiments.protocol import RunProgress, Watch
from rlboard.queries import Scoring
from rlboard.rundir.baselines import read_baseline_episodes
from rlboard.rundir.checkpoints import Checkpoint, best_until, read_index
from rlboard.rundir.commands import first_extension
from rlboard.rundir.config import read_run_config
from rlboard.rundir.episodes import read_episodes
from rlboard.rundir.layout import METRICS
from rlboard.scores import after_early_stop, keys_to_score, summarise_run, usable_returns
from rlboard.series import Series
from rlboard.spec.measures import BY_RETURN, RETURN, Criterion


def _read_series(folder: Path, keys: Collection[str], until: int | None) -> tuple[dict[str, Series], int]:
    """These metrics of a run up to the step `until`, and its last step. Broken lines are skipped."""
    points: dict[str, list[tuple[int, float]]] = defaultdict(list)
    last_step = 0
    with suppress(FileNotFoundError), (folder / METRICS).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):
                row = json.loads(line)
                step = int(row["step"])
                if until is None or step <= until:
                    last_step = max(last_step, step)
                    for key in row.keys() & keys:
                        points[key].append((step, float(row[key])))
    series = {}
    for key, logged in points.items():
        steps, values = zip(*sorted(logged, key=lambda point: point[0]), strict=True)
        if steps:
            series[key] = Series(np.array(steps, np.int64), np.full(len(steps), np.nan), np.array(values))
    return series, last_step


def _as_the_run_chose(scoring: Scoring, criterion: Criterion) -> Scoring:
    """Fill in the metric and the goal that a scoring leaves open, as a board of such runs would."""
    if not scoring.rank_by and criterion != BY_RETURN:
        scoring = dataclasses.replace(scoring, rank_by=criterion.metric)
    if not scoring.goal and scoring.measure == criterion.measure:
        scoring = dataclasses.replace(scoring, goal=criterion.goal)
    return scoring


def _test_score(best: Checkpoint, scoring: Scoring) -> float | None:
    return best.test_return if scoring.measure == RETURN else best.test_means.get(scoring.measure)


def _last_cut_return(series: Mapping[str, Series]) -> float | None:
    cut, whole = series.get("cut_eval_return"), series.get("eval_return")
    if cut is None or (whole is not None and whole.step[-1] > cut.step[-1]):
        return None
    return float(cut.value[-1])


def _by_return(
    series: Mapping[str, Series], scoring: Scoring, step: int
) -> dict[str, tuple[float | None, bool]]:
    returns, found = usable_returns(series, step), {}
    for metric in returns:
        summary = summarise_run(series, dataclasses.replace(scoring, rank_by=metric), returns)
        found[metric] = (None if summary.diverged else summary.scores[scoring.score_name], summary.diverged)
    return found


def with_results(progress: RunProgress, folder: Path, watch: Watch) -> RunProgress:
    """Add what `watch` asks for to the progress of a run that has ended."""
    config, extension = read_run_config(folder), first_extension(folder)
    criterion, until = config.evaluation.criterion, extension.step if extension else None
    is_finished, best = progress.state == "finished", None
    if is_finished and not config.baseline:
        index = read_index(folder)
        best = best_until(index.checkpoints, until, criterion) if extension else index.find("best")
    if is_finished and watch.episodes:
        episodes = read_episodes(folder, "test", best) if best else read_baseline_episodes(folder)
        progress = dataclasses.replace(progress, episodes=episodes)
    if not (watch.scoring or watch.curve):
        return progress

    scoring = _as_the_run_chose(watch.scoring or Scoring(), criterion)
    series, step = _read_series(folder, keys_to_score(scoring) | {"cut_eval_return"}, until)
    scoring = after_early_stop(scoring, progress.stop_reason, step)
    summary = summarise_run(series, scoring, usable_returns(series, step))
    score = summary.scores[scoring.score_name]
    if scoring.is_test and best and (scoring.budget is None or scoring.budget >= step):
        score = _test_score(best, scoring)
    is_evaluated = config.evaluation.every != 0
    usual = "eval_return" if is_evaluated else "train_return"
    curve_metric = f"eval_{scoring.measure}" if scoring.is_test else scoring.rank_by or usual
    curve = series.get(curve_metric) if watch.curve else None
    return dataclasses.replace(
        progress,
        score=score if is_finished and not summary.diverged else None,
        diverged=summary.diverged,
        by_return=_by_return(series, scoring, step) if is_finished and watch.each_return else {},
        cut_return=_last_cut_return(series) if is_finished else None,
        curve=list(zip(curve.step.tolist(), curve.value.tolist(), strict=True)) if curve else (),
    )
