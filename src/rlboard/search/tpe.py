"""Choosing the trials of a `tpe` sweep: random ones first, then Optuna's multivariate TPE.

Trial k is chosen from the results of exactly the trials up to k - `parallel`, even if later ones have ended
too. Those in between count as running, which TPE steers away from (the constant liar). So the trials depend
only on the spec and the scores, and `parallel` of them can train at once.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlboard.rundir.trials import Refusal, Trial, TrialResult
from rlboard.search.pruning import pruning_bars
from rlboard.search.space import Point, count_points, draw_point, grid_points
from rlboard.spec.sweep import SweepSpec

RANDOM_TRIALS = 10
MOST_REFUSALS = 100
"""The search ends when this many points in a row are refused."""
_MOST_PROPOSALS = 20
_MOST_DRAWS = 2000
_LISTABLE_POINTS = 100_000

WhyRefused = Callable[[Point], str | None]
"""Says why a run would refuse a point, or gives None if it would not."""


def trials_seen_by(number: int, parallel: int) -> int:
    """How many of the first trials must have ended before this one is chosen. A random trial needs none."""
    if number < max(RANDOM_TRIALS, parallel):
        return 0
    return max(RANDOM_TRIALS, number - parallel + 1)


def merit(result: TrialResult, sign: int) -> tuple[int, float]:
    """The sort key of a result, with the best highest: finished trials, then pruned ones, then failures."""
    if result.score is None:
        return 0, 0.0
    return (2 if result.state == "finished" else 1), sign * result.score


def ranks(merits: Sequence[tuple[int, float]]) -> list[float]:
    """Ranks from 1 for the worst, and 0 for a failure. TPE and PED-ANOVA use only the order of the values."""
    places = {key: float(place) for place, key in enumerate(sorted({(0, 0.0), *merits}))}
    return [places[key] for key in merits]


def _random_points(spec: SweepSpec, stream: Sequence[int]) -> Iterator[Point]:
    """Random points, and then every point of a small space, so that its last unused ones are found."""
    random = np.random.default_rng([spec.seed, *stream])
    yield from (draw_point(spec.space, random) for _ in range(_MOST_DRAWS))
    if count_points(spec.space) <= _LISTABLE_POINTS:
        yield from grid_points(spec.space)


def _proposals(
    spec: SweepSpec, sign: int, trials: Sequence[Trial], refused: Sequence[Refusal], seen: int
) -> Iterator[Point]:
    """TPE's proposals for the next trial. One that the caller passes over is told to TPE as the worst."""
    from optuna.samplers import TPESampler

    from rlboard.search.optuna_study import OptunaStudy

    [seed] = np.random.SeedSequence([spec.seed, 1, len(trials)]).generate_state(1)
    sampler = TPESampler(n_startup_trials=1, multivariate=True, constant_liar=True, seed=int(seed))
    study = OptunaStudy(spec.space, sampler)
    # A trial that a user cancelled says nothing about its parameters.
    ended = [(trial.params, trial.result) for trial in trials[:seen] if trial.result]
    ended = [(point, result) for point, result in ended if result.state != "cancelled"]
    values = ranks([merit(result, sign) for _, result in ended])
    study.add((refusal.params, 0.0) for refusal in refused)
    study.add(zip((point for point, _ in ended), values, strict=True))
    study.add((trial.params, None) for trial in trials[seen:])
    for _ in range(_MOST_PROPOSALS):
        asked, point = study.ask()
        yield point
        study.study.tell(asked, 0.0)


def _next_point(
    spec: SweepSpec, sign: int, trials: list[Trial], refused: list[Refusal], why_refused: WhyRefused
) -> Point | None:
    """The next trial's point, or None if none can be found. Refused points are added to `refused`."""
    number = len(trials)
    used = [trial.params for trial in trials] + [refusal.params for refusal in refused]
    if len(used) >= count_points(spec.space):
        return None
    if seen := trials_seen_by(number, spec.parallel or 1):
        proposals = _proposals(spec, sign, trials, list(refused), seen)
        candidates: Iterator[Point] = itertools.chain(proposals, _random_points(spec, [2, number]))
    else:
        # The stream of a `random` sweep, so the two methods start alike if they have the same seed.
        candidates = _random_points(spec, [0])
    most_refused = len(refused) + MOST_REFUSALS
    for point in candidates:
        if point in used:
            continue
        if (cause := why_refused(point)) is None:
            return point
        used.append(point)
        refused.append(Refusal(point, cause))
        if len(refused) >= most_refused:
            break
    return None


def next_trials(
    spec: SweepSpec, sign: int, trials: Sequence[Trial], refused: Sequence[Refusal], why_refused: WhyRefused
) -> tuple[list[Trial], list[Refusal], str | None]:
    """Add every trial that can be chosen now. `sign` is -1 if the lowest score is best.

    Returns all the trials, all the refused points, and why the search has to end early, if it does.
    """
    trials, refused = list(trials), list(refused)
    while len(trials) < (spec.trials or math.inf):
        seen = trials[: trials_seen_by(len(trials), spec.parallel or 1)]
        results = [trial.result for trial in seen if trial.result]
        if len(results) < len(seen):
            break
        if len(results) and all(result.state == "failed" for result in results):
            return trials, refused, f"its first {len(results)} trials all failed"
        point = _next_point(spec, sign, trials, refused, why_refused)
        if point is None:
            if len(trials) + len(refused) >= count_points(spec.space):
                return trials, refused, "it has tried every point of its space"
            return trials, refused, "it found no more points that a run would accept"
        trials.append(Trial(point, pruning_bars(results, sign) if spec.prune else []))
    return trials, refused, None
