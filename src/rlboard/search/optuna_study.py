"""The bridge to Optuna: a search space as its distributions, and past trials as a study in memory.

Nothing is kept in Optuna. A study is rebuilt from the sweep's file whenever one is needed, so it logs nothing
and stores nothing. Importing Optuna takes a moment, so import this module only where it is used.
"""

import logging
from collections.abc import Iterable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from rlboard.search.space import Point, clamp
from rlboard.spec.sweep import Dimension, Space

_STUDY_NAME = "rlboard-sweep"

# A filter, since lowering Optuna's verbosity would also silence a user's own studies in this process.
logging.getLogger("optuna.storages._in_memory").addFilter(lambda entry: _STUDY_NAME not in entry.getMessage())


def _is_ordered(choices: list[Any]) -> bool:
    """Whether the choices are numbers, so that a good one says something about its neighbours."""
    return len(choices) > 2 and all(type(choice) in (int, float) for choice in choices)


def _choices(dimension: Dimension) -> list[Any]:
    """A dimension's choices. Optuna sees only their positions, so they may be lists or dictionaries."""
    choices = dimension.choice or []
    return sorted(choices) if _is_ordered(choices) else choices


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choice and _is_ordered(dimension.choice):
        return IntDistribution(0, len(dimension.choice) - 1)
    if dimension.choice:
        return CategoricalDistribution(range(len(dimension.choice)))
    if dimension.int_uniform:
        return IntDistribution(*dimension.int_uniform)
    assert dimension.bounds
    return FloatDistribution(*dimension.bounds, log=bool(dimension.log_uniform))


class OptunaStudy:
    """An Optuna study over a sweep's space, in which a higher value is better."""

    def __init__(self, space: Space, sampler: optuna.samplers.BaseSampler | None = None) -> None:
        self._space = space
        # In sorted order, so that the order in the spec makes no difference.
        self._distributions = {name: _distribution(space[name]) for name in sorted(space)}
        self.study = optuna.create_study(study_name=_STUDY_NAME, direction="maximize", sampler=sampler)

    def _encode(self, point: Point) -> dict[str, Any]:
        return {
            name: _choices(dimension).index(point[name]) if dimension.choice else point[name]
            for name, dimension in self._space.items()
        }

    def add(self, trials: Iterable[tuple[Point, float | None]]) -> None:
        """Add past trials with their values. A trial with no value is still running."""
        for point, value in trials:
            state = TrialState.RUNNING if value is None else TrialState.COMPLETE
            params = self._encode(point)
            self.study.add_trial(
                create_trial(state=state, value=value, params=params, distributions=self._distributions)
            )

    def ask(self) -> tuple[optuna.Trial, Point]:
        """Have the sampler propose a trial."""
        trial, point = self.study.ask(self._distributions), {}
        for name, dimension in self._space.items():
            value = trial.params[name]
            point[name] = _choices(dimension)[value] if dimension.choice else clamp(dimension, value)
        return trial, point
