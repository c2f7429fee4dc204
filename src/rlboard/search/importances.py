"""How much each searched parameter matters, by Optuna's PED-ANOVA (Watanabe et al. 2023).

A parameter is important if its values among the best trials are spread very differently from its values
among all trials. Only the order of the scores is used, so outliers and failures do no harm.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rlboard.search.space import Point
from rlboard.spec.sweep import Dimension

LEAST_TRIALS = 10
_TOP_SHARE = 0.25


class Importances(NamedTuple):
    """Each parameter's share, the largest first, or else why there are none."""

    shares: dict[str, float]
    why_none: str | None = None


@lru_cache(maxsize=1024)
def _evaluate(request: str) -> tuple[tuple[str, float], ...]:
    """Takes JSON, so that a sweep whose order of trials has not changed is not evaluated again."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from rlboard.search.optuna_study import OptunaStudy

    space, trials = json.loads(request)
    study = OptunaStudy({name: Dimension.parse(dimension) for name, dimension in space.items()})
    study.add(trials)
    evaluator = PedAnovaImportanceEvaluator(target_quantile=_TOP_SHARE)
    return tuple(get_param_importances(study.study, evaluator=evaluator).items())


def importances(space: dict[str, Any], trials: Sequence[tuple[Point, float]]) -> Importances:
    """Share out the importance among a stored space's parameters. A trial's value is its rank, from 0."""
    if len(trials) < LEAST_TRIALS:
        return Importances(
            {}, f"They need {LEAST_TRIALS} trials that have ended, and there are {len(trials)}."
        )
    values = sorted(value for _, value in trials)
    if values[0] == values[-1]:
        return Importances({}, "All trials have the same score.")
    # The top quarter takes in its ties, and would then be all the trials.
    if values[int(len(values) * (1 - _TOP_SHARE))] == values[0]:
        return Importances({}, "Too few trials score above the worst.")
    shares = _evaluate(json.dumps([space, trials], sort_keys=True))
    return Importances({name: round(float(share), 4) for name, share in shares})
