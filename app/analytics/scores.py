"""One number for a run's curve. Only finite values count."""

import math
from typing import Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.protocol import Series

Score = Literal["final", "max", "mean", "auc", "window", "test"]
SCORES: tuple[Score, ...] = get_args(Score)
SCORE_MEANINGS: dict[Score, str] = {
    "final": "the mean return over the last tenth of the steps",
    "max": "the highest single return",
    "mean": "the mean of all returns",
    "auc": "the area under the curve, for each step",
    "window": "the highest mean of consecutive returns",
    "test": "the best weights' return on test episodes",
}
RANKED_METRICS = ("eval_return", "train_return")
DEFAULT_WINDOW = 10


class Summary(msgspec.Struct, frozen=True, gc=False):
    metric: str | None = None
    steps: int | None = None
    """The step of the last value that counted."""
    scores: dict[str, float | None] = {}
    diverged: bool = False
    """The curve went on for its last tenth, or all along, without a finite value."""
    stuck: bool = False
    """It has several values, all at one step."""
    oracles: dict[str, float] = {}
    """For each score, the oracle's mean return over the steps that it rests on."""


def _in_last_tenth(step: NDArray[np.int64], budget: int) -> NDArray[np.bool_]:
    # Whole numbers, since 0.9 * budget can round to either side of a step. The second test is for budget 0.
    return np.asarray((step * 10 > budget * 9) | (step == budget))


def area_per_step(step: NDArray[np.int64], value: NDArray[np.float64]) -> float:
    span = step[-1] - step[0]
    return float((np.diff(step) * (value[1:] + value[:-1])).sum() / (2 * span) if span else value.mean())


def best_window(value: NDArray[np.float64], window: int) -> float:
    """A curve shorter than the window is one window."""
    window = min(window, len(value))
    sums = np.concatenate(([0.0], value.cumsum()))
    # Running sums only find the place. The mean is taken there afresh, free of their rounding.
    start = int((sums[window:] - sums[:-window]).argmax())
    return float(value[start : start + window].mean())


def finite_only(series: Series) -> Series:
    finite = np.isfinite(series.value)
    return series if finite.all() else series.select(finite)


def recent_mean(series: Series, last: int) -> float | None:
    values = finite_only(series).value[-last:]
    return float(values.mean()) if len(values) else None


def _oracles(series: dict[str, Series], budget: int | None, end: int) -> dict[str, float]:
    found = {}
    if "test_oracle_return" in series:
        found["test"] = finite_only(series["test_oracle_return"].between(None, budget)).value[-1:]
    if "oracle_return" in series:
        step, _, value = finite_only(series["oracle_return"].between(None, end))
        found |= dict.fromkeys(("max", "mean", "auc", "window"), value)
        found["final"] = value[_in_last_tenth(step, end)]
    with np.errstate(over="ignore", invalid="ignore"):
        means = {name: float(values.mean()) for name, values in found.items() if len(values)}
    return {name: mean for name, mean in means.items() if math.isfinite(mean)}


def summarise_run(
    series: dict[str, Series], budget: int | None = None, window: int = DEFAULT_WINDOW
) -> Summary:
    """`series` holds whichever of the three returns, and of the oracle's, the run has."""
    present = [metric for metric in RANKED_METRICS if metric in series]
    scores: dict[str, float | None] = dict.fromkeys(SCORES)
    if "test_return" in series and len(
        tests := finite_only(series["test_return"].between(None, budget)).value
    ):
        scores["test"] = float(tests[-1])
    metric = next((metric for metric in present if np.isfinite(series[metric].value).any()), None)
    if metric is None:
        return Summary(scores=scores, diverged=bool(present), oracles=_oracles(series, budget, 0))

    logged = series[metric] if budget is None else series[metric].between(None, budget)
    step, _, value = finite_only(logged)
    diverged = len(step) < len(logged.step) and not _in_last_tenth(step, int(logged.step[-1])).any()
    if not len(step) or not (last := _in_last_tenth(step, int(step[-1]) if budget is None else budget)).any():
        return Summary(metric, scores=dict.fromkeys(SCORES), diverged=diverged)
    with np.errstate(over="ignore", invalid="ignore"):
        curve = {
            "final": float(value[last].mean()),
            "max": float(value.max()),
            "mean": float(value.mean()),
            "auc": area_per_step(step, value),
            "window": best_window(value, window),
        }
    scores |= {name: score for name, score in curve.items() if math.isfinite(score)}
    stuck = len(step) > 2 and bool(step[0] == step[-1])
    oracles = _oracles(series, budget, int(step[-1]) if budget is None else budget)
    return Summary(metric, int(step[-1]), scores, diverged, stuck, oracles)
