"""What a study may cost, judged from seeds that were trained before it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean, median_high

import numpy as np

from rlboard.stats.confidence_intervals import Sample
from rlboard.study.design import Design, Goal
from rlboard.study.entrants import Entrant, Scores, read_entrants
from rlboard.study.looks import replay, seeds_needed
from rlboard.wording import count

_MOST_REHEARSALS, _FEWEST_REHEARSALS = 201, 3
_MOST_TESTS = 6000
"""Of pairs, over all rehearsals, so that a page can wait for the answer."""
_SCORES_PER_TEST = 50
"""Summing up this many scores takes about as long as one test."""


@dataclass(frozen=True)
class Cost:
    """The runs that a study of one environment may take, over all its variants."""

    least: int
    """If the first look ends it."""
    likely: int | None
    """The median of simulated studies. None if the earlier seeds say too little, or the study is huge."""
    most: int
    """If nothing is ever dropped."""
    text: str


def _earlier_seeds(variants: list[Entrant], sign: int) -> tuple[Sample, ...] | None:
    """Each variant's seeds. One with a single seed borrows the others' variance."""
    scores = [score for one in variants for score in one.scores if score is not None]
    if not scores or not all(one.scores for one in variants):
        return None
    worst = min(scores, key=lambda score: sign * score)
    samples = [Sample.of(worst if score is None else score for score in one.scores) for one in variants]
    variances = [sample.variance for sample in samples if sample.variance is not None]
    if not variances:
        return None
    return tuple(one._replace(variance=fmean(variances)) if one.variance is None else one for one in samples)


def _imagined(name: str, earlier: Sample, seeds: int, rng: np.random.Generator) -> Entrant:
    """Fresh seeds of a variant, around a true mean that is as uncertain as its earlier seeds leave it."""
    spread = math.sqrt(earlier.variance or 0.0)
    true_mean = rng.normal(earlier.mean, spread / math.sqrt(earlier.n))
    scores = rng.normal(true_mean, spread, seeds)
    return Entrant(name, scores.tolist(), list(scores[:, None]))


@lru_cache(maxsize=256)
def _likely_runs(earlier: tuple[Sample, ...], levels: tuple[float, ...], design: Design) -> int | None:
    baselines = [
        Entrant(f"baseline {i}", [level], [np.array([level])], is_baseline=True, is_exact=True)
        for i, level in enumerate(levels)
    ]
    tests = math.comb(len(earlier) + len(levels), 2) * len(design.schedule)
    tests += len(earlier) * sum(design.schedule) // _SCORES_PER_TEST
    if (rehearsals := min(_MOST_TESTS // tests, _MOST_REHEARSALS)) < _FEWEST_REHEARSALS:
        return None
    rng, costs = np.random.default_rng(0), []
    for _ in range(rehearsals):
        variants = [_imagined(str(i), sample, design.max_seeds, rng) for i, sample in enumerate(earlier)]
        looks = [judged.look for judged in replay(variants + baselines, design)]
        costs.append(sum({one.name: one.seeds for look in looks for one in look.variants}.values()))
    return median_high(costs)


def _sentence(cost: Cost) -> str:
    if cost.least == cost.most:
        return f"It takes {count(cost.most, 'run')}."
    span = f"It takes {cost.least:,} to {cost.most:,} runs"
    return f"{span}." if cost.likely is None else f"{span}, and probably about {cost.likely:,}."


def estimate_cost(
    earlier: Scores,
    batch: int = 5,
    max_seeds: int = 30,
    margin: float | None = None,
    *,
    goal: Goal = "max",
    min_seeds: int | None = None,
    baselines: Mapping[str, float | None] | None = None,
) -> Cost:
    """The least, likely and most runs of a study. The same arguments always give the same answer.

    `earlier` has each variant's scores so far, which may be none. `baselines` has each baseline's score, or
    None if that is not known, and each costs one run. The other arguments are those of `decide`.
    """
    design = Design.checked(batch, max_seeds, margin, goal, min_seeds)
    entrants = read_entrants(earlier, baselines)
    least = sum(seeds_needed(one, design.min_seeds) for one in entrants)
    most = sum(seeds_needed(one, design.max_seeds) for one in entrants)
    variants = [one for one in entrants if not one.is_baseline]
    levels = tuple(score for one in entrants if one.is_baseline for score in one.scores if score is not None)
    likely = most if least == most else None
    samples = _earlier_seeds(variants, design.sign)
    if likely is None and samples and len(samples) + len(levels) == len(entrants):
        likely = _likely_runs(samples, levels, design)
    cost = Cost(least, likely, most, "")
    return replace(cost, text=_sentence(cost))
