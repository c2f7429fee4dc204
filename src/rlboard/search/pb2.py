"""How PB2 explores (Parker-Holder et al. 2020), and with categories PB2-Mix (2021).

A bandit picks each category. Given those, the numbers are the ones with the highest upper confidence bound
on the next interval's change in return.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rlboard.rundir.sweeps import Round
from rlboard.search.bandit import Bandit
from rlboard.search.gaussian_process import Array, Inputs, fit_kernel, upper_bound
from rlboard.search.history import MemberInterval, current_params, member_intervals
from rlboard.search.space import Point, draw_point, from_unit, to_unit
from rlboard.spec.sweep import Space

MOST_OBSERVATIONS = 200
"""Only the latest are fitted. Older ones are mostly forgotten, and a fit takes time cubic in the count."""
_CANDIDATES = 500
# Changes are clipped to this, so that their squares stay finite.
_HUGE = 1e100
_REFINEMENTS = (0.1, 0.02)


def _changes(seen: Sequence[MemberInterval]) -> Array:
    """The change in return over each interval. A failure counts as the worst change that has been seen."""
    worst = min((past.change for past in seen if past.change is not None), default=0.0)
    return np.array([worst if past.change is None else past.change for past in seen]).clip(-_HUGE, _HUGE)


def _bandit(
    name: str, values: list[Any], seen: Sequence[MemberInterval], rounds: Sequence[Round], horizon: int
) -> Bandit:
    """One parameter's bandit, trained on its past plays.

    A play's gain is the fraction of the other members that it outdid in that interval.
    """
    bandit = Bandit(len(values), horizon)
    by_time: dict[int, dict[int, float]] = {}
    for past, change in zip(seen, _changes(seen), strict=True):
        by_time.setdefault(past.time, {})[past.member] = change
    for time, before in enumerate(rounds, 1):
        changes, gains = by_time.get(time, {}), []
        for copy in before.copies:
            if copy.member in changes and len(changes) > 1:
                signs = np.sign(changes[copy.member] - np.array(list(changes.values())))
                gains.append((values.index(copy.params[name]), (1 + signs.sum() / (len(signs) - 1)) / 2))
        if gains:
            bandit.learn(gains)
    return bandit


class _Model:
    """The Gaussian process, fitted to the history, which predicts the change in return at `time`."""

    def __init__(self, space: Space, seen: Sequence[MemberInterval], time: int) -> None:
        self._ranges = {name: space[name] for name in sorted(space) if space[name].bounds}
        self._choices = {name: values for name in sorted(space) if (values := space[name].choice)}
        starts, changes = [past.start for past in seen], _changes(seen)
        starts += (starts + changes).tolist()
        self._lowest, self._span = min(starts), (max(starts) - min(starts)) or 1.0
        self._time = time
        self._known = self.inputs([(past.params, past.start) for past in seen], [past.time for past in seen])
        self._values = (changes - changes.mean()) / (changes.std() or 1.0)
        self._kernel = fit_kernel(self._known, self._values)

    def inputs(self, points: Sequence[tuple[Point, float]], times: Sequence[int] | None = None) -> Inputs:
        """The process's inputs for some parameters, each with the return that it starts from."""
        numbers, categories = [], []
        for params, start in points:
            scaled = [to_unit(dimension, params[name]) for name, dimension in self._ranges.items()]
            numbers.append([*scaled, (start - self._lowest) / self._span])
            categories.append([values.index(params[name]) for name, values in self._choices.items()])
        time = np.array(times or [self._time] * len(points), float)
        return Inputs(np.array(numbers), np.array(categories, float), time)

    def best(
        self, point: Point, start: float, pending: Sequence[tuple[Point, float]], random: Generator
    ) -> Point:
        """`point`, with its numeric parameters set to maximise the upper confidence bound."""
        wanted = Inputs._make(array.repeat(_CANDIDATES, axis=0) for array in self.inputs([(point, start)]))
        unit_values, pending_inputs = wanted.numbers[:, :-1], self.inputs(pending)

        def best_of(candidates: Array) -> Array:
            unit_values[:] = candidates.clip(0, 1)
            bound = upper_bound(self._kernel, self._known, self._values, pending_inputs, wanted)
            return np.array(unit_values[bound.argmax()])

        found = best_of(random.random(unit_values.shape))
        for std in _REFINEMENTS:
            found = best_of(np.vstack([found, random.normal(found, std, unit_values[1:].shape)]))
        chosen = zip(self._ranges.items(), found.tolist(), strict=True)
        return point | {name: from_unit(dimension, unit_value) for (name, dimension), unit_value in chosen}


def explore(
    space: Space,
    initial: Sequence[Point],
    rounds: Sequence[Round],
    pairs: Sequence[tuple[int, int]],
    horizon: int,
    random: Generator,
) -> list[Point]:
    """New parameters for each pair of member and donor. The last round has its scores, and no copies yet."""
    seen, scores = list(member_intervals(initial, rounds)), rounds[-1].scores
    points = [draw_point(space, random) for _ in pairs]
    for name in sorted(space):
        if (values := space[name].choice) and len(values) > 1:
            arms = _bandit(name, values, seen, rounds, horizon).play(len(pairs), random)
            for point, arm in zip(points, arms, strict=True):
                point[name] = values[arm]
    if not seen or not any(dimension.bounds for dimension in space.values()):
        return points
    model = _Model(space, seen[-MOST_OBSERVATIONS:], len(rounds))
    pending = [
        (params, score)
        for member, (params, score) in enumerate(zip(current_params(initial, rounds), scores, strict=True))
        if score is not None and member not in dict(pairs)
    ]
    for point, (_, donor) in zip(points, pairs, strict=True):
        start = scores[donor] or 0.0
        pending.append((model.best(point, start, pending, random), start))
    return [params for params, _ in pending[-len(pairs) :]]
