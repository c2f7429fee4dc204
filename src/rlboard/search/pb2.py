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
"""The latest. Older ones are mostly forgotten, and a fit takes time as the cube of their number."""
_CANDIDATES = 500
# Its square is still finite.
_HUGE = 1e100
_REFINEMENTS = (0.1, 0.02)


def _changes(seen: Sequence[MemberInterval]) -> Array:
    """A failure counts as the worst that has been seen. All intervals are equally long."""
    worst = min((each.change for each in seen if each.change is not None), default=0.0)
    return np.array([worst if each.change is None else each.change for each in seen]).clip(-_HUGE, _HUGE)


def _bandit(
    name: str, values: list[Any], seen: Sequence[MemberInterval], rounds: Sequence[Round], horizon: int
) -> Bandit:
    """It has learned from its own plays, each by the share of the others that it outdid in that interval."""
    bandit = Bandit(len(values), horizon)
    by_time: dict[int, dict[int, float]] = {}
    for spell, change in zip(seen, _changes(seen), strict=True):
        by_time.setdefault(spell.time, {})[spell.member] = change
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
    def __init__(self, space: Space, seen: Sequence[MemberInterval], time: int) -> None:
        self._ranges = {name: space[name] for name in sorted(space) if space[name].bounds}
        self._choices = {name: values for name in sorted(space) if (values := space[name].choice)}
        starts, changes = [each.start for each in seen], _changes(seen)
        starts += (starts + changes).tolist()
        self._lowest, self._span, self._time = min(starts), (max(starts) - min(starts)) or 1.0, time
        self._known = self.inputs([(each.params, each.start) for each in seen], [each.time for each in seen])
        self._values = (changes - changes.mean()) / (changes.std() or 1.0)
        self._kernel = fit_kernel(self._known, self._values)

    def inputs(self, points: Sequence[tuple[Point, float]], times: Sequence[int] | None = None) -> Inputs:
        """For parameters, each with the return that it starts from."""
        numbers = [
            [
                *(to_unit(each, params[name]) for name, each in self._ranges.items()),
                (start - self._lowest) / self._span,
            ]
            for params, start in points
        ]
        categories = [
            [each.index(params[name]) for name, each in self._choices.items()] for params, _ in points
        ]
        return Inputs(
            np.array(numbers),
            np.array(categories, float),
            np.array(times or [self._time] * len(points), float),
        )

    def best(
        self, point: Point, start: float, pending: Sequence[tuple[Point, float]], random: Generator
    ) -> Point:
        """`point`, with the most promising numbers."""
        wanted = Inputs._make(each.repeat(_CANDIDATES, axis=0) for each in self.inputs([(point, start)]))
        shares, coming = wanted.numbers[:, :-1], self.inputs(pending)

        def best_of(candidates: Array) -> Array:
            shares[:] = candidates.clip(0, 1)
            bound = upper_bound(self._kernel, self._known, self._values, coming, wanted)
            return np.array(shares[bound.argmax()])

        found = best_of(random.random(shares.shape))
        for spread in _REFINEMENTS:
            found = best_of(np.vstack([found, random.normal(found, spread, shares[1:].shape)]))
        chosen = zip(self._ranges.items(), found.tolist(), strict=True)
        return point | {name: from_unit(dimension, share) for (name, dimension), share in chosen}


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
    if not seen or not any(each.bounds for each in space.values()):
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
