"""Turning the `info` of an episode's steps into the episode's values, and those into means."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from operator import add
from typing import Any

import numpy as np

from rlboard.spec.measures import LONGEST_INFO_KEY, MOST_INFO_KEYS, SUCCESS_KEY, InfoRules, measure_of_key
from rlboard.spec.validation import quote, unknown

Values = dict[str, float]
"""One episode's value for each key of `info` that gave it a number."""

_COMBINE: dict[str, Callable[[float, float], float]] = {"sum": add, "mean": add, "min": min, "max": max}


def as_number(value: Any) -> float | None:
    """A number or a boolean as a float, also NumPy's and an array of just one. None for anything else."""
    if isinstance(value, float | int | np.bool_ | Real):
        return float(value)
    if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind in "biuf":
        return float(value.item())
    return None


class InfoTally:
    """Adds up the `info` of one episode as it is played. A batch has one for each of its rows."""

    def __init__(self, rules: InfoRules) -> None:
        self._rules = {key: rule for key, rule in rules.items() if rule != "last"}
        self._last: dict[Any, Any] = {}
        self._totals: Values = {}
        self._steps: dict[str, int] = {}
        self.add_dict: Callable[[Any], None] = self.add if self._rules else self._last.update
        """As `add`, for an `info` that is a `dict`. Without rules it runs no Python."""

    def add(self, info: Any) -> None:
        """Take in a step's `info`. Only the keys that have a rule are converted before the episode ends."""
        if type(info) is not dict and not isinstance(info, Mapping):
            return
        self._last.update(info)
        if not self._rules:
            return
        for key, rule in self._rules.items():
            if key in info and (number := as_number(info[key])) is not None:
                total = self._totals.get(key)
                is_new = total is None or math.isnan(number)
                self._totals[key] = number if is_new else _COMBINE[rule](self._totals[key], number)
                self._steps[key] = self._steps.get(key, 0) + 1

    def take(self) -> Values:
        """The values of the episode so far. The tally is then empty, for the next episode."""
        values: Values = {}
        if not self._last:
            return values
        for key, value in self._last.items():
            if key in self._totals:
                values[key] = self._totals[key] / (self._steps[key] if self._rules[key] == "mean" else 1)
            elif isinstance(key, str) and (number := as_number(value)) is not None:
                values[str(key)] = number
        self._last.clear()
        self._totals, self._steps = {}, {}
        return values

    def state(self) -> list[list[Any]]:
        """For a full checkpoint: each key with its last number, its total and its count of steps."""
        return [
            [key, as_number(value), self._totals.get(key), self._steps.get(key)]
            for key, value in self._last.items()
            if isinstance(key, str)
        ]

    def restore(self, state: list[list[Any]]) -> None:
        self._last.clear()
        self._last.update({key: last for key, last, _, _ in state})
        self._totals = {key: total for key, _, total, steps in state if steps}
        self._steps = {key: steps for key, _, _, steps in state if steps}


def mean_by_key(several: Iterable[Mapping[str, float]]) -> Values:
    """The mean of each key, over the episodes or the players that have it."""
    series = defaultdict(list)
    for values in several:
        for key, value in values.items():
            series[key].append(value)
    return {key: sum(values) / len(values) for key, values in series.items()}


class InfoKeys:
    """The keys of `info` that a run records: those that its spec names, and the first others that it meets.

    Training and evaluation share one, so that they record the same keys.
    """

    STATE_FIELDS = ("seen", "_is_over_limit", "_not_finite")

    def __init__(self, rules: InfoRules) -> None:
        self.rules = rules
        self.seen: dict[str, bool] = {}
        """The recorded keys that have had a number, as an ordered set."""
        self._is_over_limit = False
        self._not_finite: dict[str, bool] = {}

    def admit(self, values: Values) -> Values:
        """An episode's values without those that are not recorded, which `warnings` then tells of."""
        admitted = {}
        for key, value in values.items():
            if key not in self.seen and not self._has_room_for(key):
                self._is_over_limit = True
                continue
            self.seen[key] = True
            if math.isfinite(value):
                admitted[key] = value
            else:
                self._not_finite[key] = True
        return admitted

    def _has_room_for(self, key: str) -> bool:
        if key in self.rules or key == SUCCESS_KEY:
            return True
        if self._is_over_limit and len(self.seen) >= MOST_INFO_KEYS:
            return False
        return 0 < len(key) <= LONGEST_INFO_KEY and len(self.seen.keys() | self.rules.keys()) < MOST_INFO_KEYS

    def measures(self, values: Values) -> Values:
        """An episode's admitted values, by measure.

        Many environments name a success or a cost only in the step that has one. So once such a key has been
        seen, an episode without it has no success, and a sum of 0.
        """
        zero_if_absent = [SUCCESS_KEY, *(key for key, rule in self.rules.items() if rule == "sum")]
        zeros = {key: 0.0 for key in zero_if_absent if key in self.seen and key not in self._not_finite}
        return {measure_of_key(key): value for key, value in (zeros | values).items()}

    def warnings(self) -> list[str]:
        """What is named and has never been given, and what has been given and is not recorded."""
        found = [
            f"info: no episode has had a number for {quote(key)}, which the spec names: "
            + unknown("key", key, list(self.seen))
            for key in self.rules
            if key not in self.seen
        ]
        if self._is_over_limit:
            found.append(
                f"info: only {MOST_INFO_KEYS} keys of up to {LONGEST_INFO_KEY} characters are recorded, and "
                "the environment gives others; name those that you need in the spec's info"
            )
        if self._not_finite:
            keys = ", ".join(map(quote, self._not_finite))
            found.append(f"info: episodes in which {keys} was not finite are left out of its means")
        return found
