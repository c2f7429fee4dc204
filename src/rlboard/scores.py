"""Scoring: turning a run's learning curve into one number. Only finite values count.

Boards, and the controller of sweeps and studies, both score runs with these functions.
"""

import dataclasses
import math
from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.queries import SCORES, Score, Scoring
from rlboard.series import EMPTY_SERIES, Series
from rlboard.spec.measures import RETURN

SCORE_MEANINGS: dict[Score, str] = {
    "final": "the mean over the last tenth of the steps",
    "max": "the best single value, which rewards noise",
    "mean": "the mean of all values",
    "auc": "the area under the curve, for each step",
    "window": "the best mean of consecutive values",
    "test": "the best weights' mean on test episodes",
}
RETURNS = ("eval_return", "train_return")
"""The metrics that a run is ranked by unless another is asked for, in order of preference."""
SCORED_KEYS = (*RETURNS, "test_return", "oracle_return", "test_oracle_return")
_CURVE_SCORES = [score for score in SCORES if score != "test"]


class ScoreSummary(msgspec.Struct, frozen=True, gc=False):
    """A run's scores on one metric."""

    metric: str | None = None
    steps: int | None = None
    """The step of the last value that counted."""
    scores: dict[str, float | None] = msgspec.field(default_factory=lambda: dict.fromkeys(SCORES))
    worst: float | None = None
    """The metric's worst value."""
    returns: tuple[str, ...] = ()
    """The metrics among `RETURNS` that the run could be ranked by."""
    diverged: bool = False
    """Whether the curve has no finite value in its last tenth, or none at all."""
    stuck: bool = False
    """Whether the curve has several values, all at one step."""
    oracles: dict[str, float] = {}
    """For each score, the oracle's mean return over the steps that the score rests on."""


Summaries = Mapping[str, ScoreSummary]
"""The scores of some runs, by run id."""


def _last_tenth(curve: Series, end: int) -> Series:
    # Whole numbers, since 0.9 * end can round to either side of a step. The `min` is for an end of 0.
    return curve.between(min(end * 9 // 10 + 1, end), end)


def area_per_step(step: NDArray[np.int64], value: NDArray[np.float64]) -> float:
    """The area under a curve, by trapezoids, divided by the steps that it spans."""
    span = step[-1] - step[0]
    return float((np.diff(step) * (value[1:] + value[:-1])).sum() / (2 * span) if span else value.mean())


def best_window(value: NDArray[np.float64], window: int) -> float:
    """The highest mean of `window` values in a row. A shorter curve is one window."""
    window = min(window, len(value))
    sums = np.concatenate(([0.0], value.cumsum()))
    # Running sums only find the place. The mean is taken there afresh, free of their rounding.
    start = int((sums[window:] - sums[:-window]).argmax())
    return float(value[start : start + window].mean())


def finite_only(series: Series) -> Series:
    finite = np.isfinite(series.value)
    return series if finite.all() else series.select(finite)


def recent_mean(series: Series, last: int) -> float | None:
    """The mean of the `last` finite values, or None if there are none."""
    values = finite_only(series).value[-last:]
    return float(values.mean()) if len(values) else None


@np.errstate(over="ignore", invalid="ignore")
def score_curve(curve: Series, score: Score, scoring: Scoring, end: int) -> float | None:
    """One score of a curve of finite values that ends in the last tenth before step `end`.

    Returns None if the result overflows.
    """
    match score:
        case "max":
            result = scoring.sign * (scoring.sign * curve.value).max()
        case "mean":
            result = curve.value.mean()
        case "auc":
            result = area_per_step(curve.step, curve.value)
        case "window":
            result = scoring.sign * best_window(scoring.sign * curve.value, scoring.window)
        case _:
            result = _last_tenth(curve, end).value.mean()
    return float(result) if math.isfinite(result) else None


def usable_returns(series: Mapping[str, Series], last_step: int = 0) -> tuple[str, ...]:
    """The metrics among `RETURNS` that a run could be ranked by.

    An evaluation that stops in the first half of a run says nothing of how the run ended. `last_step` is how
    far the run has come, for a run that has no `train_return` to tell that by.
    """
    usable = [key for key in RETURNS if key in series and np.isfinite(series[key].value).any()]
    if "train_return" in usable:
        last_step = int(series["train_return"].step[-1])
    if "eval_return" in usable and 2 * series["eval_return"].step[-1] < last_step:
        usable.remove("eval_return")
    return tuple(usable)


@np.errstate(over="ignore", invalid="ignore")
def _oracles(series: Mapping[str, Series], budget: int | None, end: int) -> dict[str, float]:
    """For each score, the oracle's mean return over the steps that the score rests on."""
    found = {}
    if "test_oracle_return" in series:
        found["test"] = finite_only(series["test_oracle_return"].between(None, budget)).value[-1:]
    if "oracle_return" in series:
        oracle = finite_only(series["oracle_return"].between(None, end))
        found |= dict.fromkeys(_CURVE_SCORES, oracle.value) | {"final": _last_tenth(oracle, end).value}
    means = {name: float(values.mean()) for name, values in found.items() if len(values)}
    return {name: mean for name, mean in means.items() if math.isfinite(mean)}


def summarise_run(
    series: Mapping[str, Series], scoring: Scoring, returns: tuple[str, ...], until: int | None = None
) -> ScoreSummary:
    """Compute all the scores of a run. With `until`, it is scored as it stood at that step.

    `series` holds the run's `SCORED_KEYS` and the metric to rank by. `returns` are its `usable_returns`.
    """
    budget = scoring.budget
    if until is not None:
        series = {key: whole.between(None, until) for key, whole in series.items()}
    scores: dict[str, float | None] = dict.fromkeys(SCORES)
    scores["test"] = recent_mean(series.get(scoring.test_metric, EMPTY_SERIES).between(None, budget), last=1)
    metric = next(iter(returns), "") if scoring.is_test or not scoring.rank_by else scoring.rank_by
    if scoring.is_test and scoring.measure != RETURN:
        metric = f"eval_{scoring.measure}"
    if metric not in series or (metric in RETURNS and metric not in returns):
        logged_returns = [series[key].value for key in RETURNS if key in series]
        never_finite = bool(logged_returns) and not np.isfinite(np.concatenate(logged_returns)).any()
        oracles = _oracles(series, budget, 0) if scoring.measure == RETURN else {}
        return ScoreSummary(scores=scores, returns=returns, diverged=never_finite, oracles=oracles)

    logged = series[metric].between(None, budget)
    curve = finite_only(logged)
    if not len(curve.step):
        return ScoreSummary(metric, returns=returns, diverged=bool(len(logged.step)))
    diverged = not len(_last_tenth(curve, int(logged.step[-1])).step)
    worst = scoring.sign * float((scoring.sign * curve.value).min())
    end = budget or int(curve.step[-1])
    if not len(_last_tenth(curve, end).step):
        return ScoreSummary(metric, worst=worst, returns=returns, diverged=diverged)
    return ScoreSummary(
        metric=metric,
        steps=int(curve.step[-1]),
        scores=scores | {score: score_curve(curve, score, scoring, end) for score in _CURVE_SCORES},
        worst=worst,
        returns=returns,
        diverged=diverged,
        stuck=len(curve.step) > 2 and bool(curve.step[0] == curve.step[-1]),
        oracles=_oracles(series, budget, end) if metric in RETURNS else {},
    )


def keys_to_score(scoring: Scoring) -> set[str]:
    """The metrics that `summarise_run` may look at."""
    return {*SCORED_KEYS, *filter(None, [scoring.rank_by]), scoring.test_metric, f"eval_{scoring.measure}"}


def after_early_stop(scoring: Scoring, stop_reason: str | None, last_step: int) -> Scoring:
    """The scoring for one run. One that its rules ended needed no more steps, so it meets a larger budget."""
    is_within = stop_reason and last_step <= (scoring.budget or 0)
    return dataclasses.replace(scoring, budget=None) if is_within else scoring
