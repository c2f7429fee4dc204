"""PB2-Mix's own check (Parker-Holder et al. 2021): maximise sin x or cos x, choosing the function and x.

Nothing is trained. In each interval a member's score grows by its function's value, and the service's own
selection does the rest. Regret is 1 less that value.

Four members go through 50 intervals, on 20 seeds, and select by the paper's rule: truncation, with no
burn-in. Random search has a regret of 0.363 in theory, and no method that ignores the choice of function gets
below 0.293. PBT does, since a member inherits the function of the member that it copies.
"""

import argparse
import math
import statistics

import numpy as np

from rlboard.rundir.sweeps import Round
from rlboard.search.population import select
from rlboard.search.space import Point, draw_point
from rlboard.spec.sweep import SweepSpec
from rlboard.stats.confidence_intervals import Sample, mean_interval

SPACE = {"function": {"choice": ["sin", "cos"]}, "x": {"uniform": [0, math.pi / 2]}}
AS_IN_THE_PAPER = {"selection": "truncation", "burn_in": 0}
GOAL = 0.2


def value(point: Point) -> float:
    return float(getattr(math, point["function"])(point["x"]))


def regrets(method: str, seed: int, intervals: int, size: int = 4) -> tuple[float, float]:
    """The mean over the new choices, and over all members in all intervals."""
    base = {"env": "none", "algorithm": "none"}
    spec = SweepSpec.parse({"method": method, "base": base, "space": SPACE, "seed": seed, **AS_IN_THE_PAPER})
    random = np.random.default_rng([seed, 0])
    initial = [draw_point(spec.space, random) for _ in range(size)]
    params, scores, rounds = list(initial), [0.0] * size, list[Round]()
    chosen, trained = [], []
    for step in range(1, intervals + 1):
        trained += map(value, params)
        scores = [score + value(each) for score, each in zip(scores, params, strict=True)]
        rounds.append(select(spec, initial, rounds, Round(step, list(scores)), intervals))
        for copy in rounds[-1].copies:
            params[copy.member], scores[copy.member] = copy.params, scores[copy.donor]
            chosen.append(value(copy.params))
    return 1 - statistics.fmean(chosen), 1 - statistics.fmean(trained)


def random_regret(seed: int, draws: int) -> float:
    spec = SweepSpec.parse({"method": "random", "base": {"env": "none", "algorithm": "none"}, "space": SPACE})
    random = np.random.default_rng([seed, 0])
    return 1 - statistics.fmean(value(draw_point(spec.space, random)) for _ in range(draws))


def with_interval(values: list[float]) -> str:
    low, high = mean_interval(Sample.of(values)) or (math.nan, math.nan)
    return f"{statistics.fmean(values):.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--intervals", type=int, default=50)
    options = parser.parse_args()
    seeds = range(options.seeds)
    print("| method | regret of its new choices | regret of the population |\n|---|---|---|")
    print(
        f"| random search | {with_interval([random_regret(seed, options.intervals) for seed in seeds])} | |"
    )
    for method, title in (("pbt", "PBT"), ("pb2", "PB2-Mix")):
        chosen, trained = zip(*(regrets(method, seed, options.intervals) for seed in seeds), strict=True)
        print(f"| {title} | {with_interval(list(chosen))} | {with_interval(list(trained))} |", flush=True)
    if max(statistics.fmean(chosen), statistics.fmean(trained)) >= GOAL:
        raise SystemExit(f"PB2-Mix's mean regret is not under {GOAL}")


if __name__ == "__main__":
    main()
