"""Measures: the values that an episode has, the metrics that they give, and the one that chooses weights.

A measure is `return`, `success_rate` or `info/KEY`. Its mean over some episodes is a metric, whose name
starts with the kind of episodes: `train_success_rate`, `eval_info/cost`, `test_return`.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

Aggregation = Literal["last", "sum", "mean", "min", "max"]
InfoRules = Mapping[str, Aggregation]
"""How the values of some keys of `info` become an episode's value. Any other key has its last value."""

RETURN, SUCCESS_RATE, INFO = "return", "success_rate", "info/"
SUCCESS_KEY = "is_success"
MOST_INFO_KEYS = 32
LONGEST_INFO_KEY = 100

_METRIC = re.compile(rf"(?:train|eval|test)_({RETURN}|{SUCCESS_RATE}|{INFO}.+)", re.DOTALL)


def measure_of_key(key: str) -> str:
    """The measure that a key of `info` gives."""
    return SUCCESS_RATE if key == SUCCESS_KEY else INFO + key


def measure_of_metric(metric: str | None) -> str | None:
    """The measure of which a metric is the mean, or None for a metric such as a loss."""
    found = _METRIC.fullmatch(metric or "")
    return found[1] if found else None


def key_of_metric(metric: str | None) -> str | None:
    """The key of `info` that a metric comes from, if it comes from one."""
    measure = measure_of_metric(metric)
    if measure is None or measure == RETURN:
        return None
    return SUCCESS_KEY if measure == SUCCESS_RATE else measure.removeprefix(INFO)


def as_metrics(kind: str, means: Mapping[str, float]) -> dict[str, float]:
    """Name the means of some measures as metrics. `kind` is `train`, `eval` or `test`."""
    return {f"{kind}_{measure}": mean for measure, mean in means.items()}


class Rank(NamedTuple):
    """The sort key of some weights. The highest is the best."""

    is_sound: bool
    """False if they have no value, or only one from episodes that were cut off and could have got worse."""
    score: float
    tie_break: float = 0.0


class Criterion(NamedTuple):
    """What a run's best weights are chosen on: its `evaluation.rank_by` and `evaluation.goal`."""

    metric: str = "eval_return"
    goal: Literal["max", "min"] = "max"

    @classmethod
    def of(cls, evaluation: Mapping[str, Any]) -> Self:
        """Read it from a run's `evaluation`, in which None stands for the default."""
        metric = evaluation.get("rank_by")
        is_known = isinstance(metric, str) and measure_of_metric(metric)
        goal: Literal["max", "min"] = "min" if evaluation.get("goal") == "min" else "max"
        return cls(str(metric) if is_known else "eval_return", goal)

    @property
    def measure(self) -> str:
        return self.metric.removeprefix("eval_")

    @property
    def sign(self) -> int:
        return 1 if self.goal == "max" else -1

    def __str__(self) -> str:
        return f"the {'highest' if self.goal == 'max' else 'lowest'} {self.metric}"

    def value(self, mean_return: float | None, means: Mapping[str, float]) -> float | None:
        """Its value, among the mean return and the other means of some episodes."""
        return mean_return if self.measure == RETURN else means.get(self.measure)

    def rank(self, mean_return: float, means: Mapping[str, float], is_cut: bool = False) -> Rank:
        """Rank weights by their episodes. The return decides between equal values, as success rates have."""
        if self.measure == RETURN:
            score = self.sign * mean_return
            return Rank(not (is_cut and score < 0), score)
        if is_cut or self.measure not in means:
            return Rank(False, float(not (is_cut and mean_return < 0)), mean_return)
        return Rank(True, self.sign * means[self.measure], mean_return)


BY_RETURN = Criterion()
