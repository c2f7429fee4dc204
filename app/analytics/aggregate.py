"""Which algorithm is better over several environments."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import numpy as np

from rlboard.app.analytics import bootstrap
from rlboard.app.analytics.bootstrap import Array, ByEnv
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import count, warnings_for
from rlboard.app.analytics.runs import Group, label_groups
from rlboard.app.analytics.standings import Scoring, Standing, standings
from rlboard.errors import InvalidInput

By = Literal["algorithm", "model", "config"]
Normalize = Literal["none", "minmax", "baselines"]
Baselines = Mapping[str, tuple[float, float]]
"""For each environment, the scores that become 0 and 1."""

ENOUGH_SEEDS = 10
MOST_ROWS = 100
_ROWS_COMPARED = 8
_LARGEST = 1e300
_THRESHOLDS = 51
_MOST_NAMED = 5


@dataclass(frozen=True)
class Profile:
    """The share of scores above each threshold, with its 95% interval."""

    threshold: list[float]
    share: list[float]
    low: list[float] | None
    high: list[float] | None


@dataclass(frozen=True)
class AggregateRow:
    label: str
    iqm: float
    iqm_low: float | None
    iqm_high: float | None
    mean: float
    median: float
    optimality_gap: float
    n: int
    failed: int
    envs: list[str]
    profile: Profile


@dataclass(frozen=True)
class Improvement:
    """How likely a run of `a` is to beat a run of `b`, on an environment that both have."""

    a: str
    b: str
    probability: float
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class Aggregate:
    rows: list[AggregateRow]
    improvements: list[Improvement]
    warnings: list[str]


@dataclass
class _Entrant:
    label: str
    standings: dict[str, list[Standing]] = field(default_factory=dict)
    scores: dict[str, Array] = field(default_factory=dict)

    @property
    def varies(self) -> bool:
        """With one run in every environment, each resample is the sample, and an interval would be a lie."""
        return any(len(values) > 1 for values in self.scores.values())


def _names(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _labels(groups: list[Group], by: By) -> dict[str, str]:
    if by != "config":
        return {group.id: str(group.settings.get(by, "unknown")) for group in groups}
    return label_groups(groups)


def _entrants(board: list[Standing], by: By) -> list[_Entrant]:
    labels = _labels([standing.group for standing in board], by)
    entrants: dict[str, _Entrant] = {}
    for standing in sorted(board, key=lambda each: (each.group.env or "", labels[each.group.id])):
        label = labels[standing.group.id]
        entrant = entrants.setdefault(label, _Entrant(label))
        entrant.standings.setdefault(standing.group.env or "", []).append(standing)
    for entrant in entrants.values():
        for env, found in entrant.standings.items():
            # Sorted, so that the bootstrap does not depend on the order in which folders were found.
            if scores := sorted(score for standing in found for score in standing.scores.values()):
                entrant.scores[env] = np.array(scores)
    return list(entrants.values())


def _normalise(entrants: list[_Entrant], normalize: Normalize, baselines: Baselines) -> None:
    envs = {env for entrant in entrants for env in entrant.scores}
    if normalize == "none":
        return
    if normalize == "baselines" and (missing := envs - baselines.keys()):
        example = '{"CartPole-v1": [22, 500]}'
        raise InvalidInput(
            "baselines", f"none for {_names(missing)}; give the scores for 0 and 1, as {example}"
        )
    for env in envs:
        present = [entrant.scores for entrant in entrants if env in entrant.scores]
        pooled = np.concatenate([scores[env] for scores in present])
        low, high = baselines[env] if normalize == "baselines" else (pooled.min(), pooled.max())
        if normalize == "baselines" and not low < high:
            raise InvalidInput(
                "baselines", f"for {env}, the score for 1 ({high:g}) should be above that for 0 ({low:g})"
            )
        for scores in present:
            # Where every run has the same score, each has reached the best that was seen.
            scores[env] = (scores[env] - low) / (high - low) if high != low else np.ones_like(scores[env])


def _warnings(entrants: list[_Entrant], by: By, normalize: Normalize) -> list[str]:
    scored = [entrant for entrant in entrants if entrant.scores]
    envs = {env for entrant in scored for env in entrant.scores}
    warnings = []
    if few := [each.label for each in scored if min(map(len, each.scores.values())) < ENOUGH_SEEDS]:
        warnings.append(
            f"Under {ENOUGH_SEEDS} seeds in an environment makes intervals too narrow: {_names(few)}."
        )
    if partial := [each.label for each in scored if each.scores.keys() != envs]:
        warnings.append(
            f"Not scored on every environment, so not comparable with the rest: {_names(partial)}."
        )
    if normalize == "none" and len(envs) > 1:
        warnings.append("Scores are not normalised, so the environments with the largest returns decide.")
    mixed = [each.label for each in scored if any(len(found) > 1 for found in each.standings.values())]
    if mixed and by != "config":
        warnings.append(
            f"Several configurations of one environment are pooled, good and bad: {_names(mixed)}."
        )
    failed = [each.label for each in entrants if not each.scores and _failed(each)]
    if failed:
        warnings.append(f"Left out, since no run has a score and some failed: {_names(failed)}.")
    return warnings


def _failed(entrant: _Entrant) -> int:
    return sum(standing.failed for found in entrant.standings.values() for standing in found)


def _iqm(scores: ByEnv) -> float:
    return float(bootstrap.interquartile_mean(scores, bootstrap.unit_weights(scores))[0])


def _estimate(entrants: list[_Entrant]) -> tuple[list[AggregateRow], list[Improvement]]:
    samples = [entrant.scores for entrant in entrants]
    everything = np.concatenate([values for scores in samples for values in scores.values()])
    thresholds = np.unique(np.linspace(min(0.0, everything.min()), everything.max(), _THRESHOLDS))
    pairs = [
        (a, b)
        for a, b in combinations(range(len(samples[:_ROWS_COMPARED])), 2)
        if samples[a].keys() & samples[b]
    ]

    def measure(weights: list[ByEnv]) -> list[Array]:
        """Each entrant's IQM, then each one's profile, then each pair's probability."""
        both = list(zip(samples, weights, strict=True))
        return [
            *(bootstrap.interquartile_mean(*each) for each in both),
            *(bootstrap.shares_above(*each, thresholds) for each in both),
            *(bootstrap.probability_of_improvement(*both[a], *both[b]) for a, b in pairs),
        ]

    exact = [values[0].tolist() for values in measure([bootstrap.unit_weights(scores) for scores in samples])]
    resampled = zip(*map(measure, bootstrap.resample(samples)), strict=True)
    intervals = [bootstrap.percentile_interval(chunks).tolist() for chunks in resampled]

    def estimate(place: int, *of: _Entrant) -> list[Any]:
        return [exact[place], *(intervals[place] if all(each.varies for each in of) else (None, None))]

    rows = []
    for place, entrant in enumerate(entrants):
        pooled = np.concatenate(list(entrant.scores.values()))
        means = [values.mean() for values in entrant.scores.values()]
        iqm, low, high = estimate(place, entrant)
        rows.append(
            AggregateRow(
                label=entrant.label,
                iqm=iqm,
                iqm_low=low,
                iqm_high=high,
                mean=float(np.mean(means)),
                median=float(np.median(means)),
                optimality_gap=float(np.maximum(0, 1 - pooled).mean()),
                n=len(pooled),
                failed=_failed(entrant),
                envs=list(entrant.scores),
                profile=Profile(thresholds.tolist(), *estimate(len(entrants) + place, entrant)),
            )
        )
    improvements = []
    for place, (a, b) in enumerate(pairs, 2 * len(entrants)):
        chance, low, high = estimate(place, entrants[a], entrants[b])
        # A few seeds that happen not to overlap give an interval with no width at all.
        if (
            min(sum(len(samples[each][env]) for env in samples[a] if env in samples[b]) for each in (a, b))
            < ENOUGH_SEEDS
        ):
            verdict = "too few seeds to call"
        elif low is None or low <= 0.5 <= high:
            verdict = "too close to call"
        else:
            verdict = f"{'more' if low > 0.5 else 'less'} often than not"
        improvements.append(Improvement(entrants[a].label, entrants[b].label, chance, low, high, verdict))
    return rows, improvements


@np.errstate(over="ignore", invalid="ignore")
def aggregate(
    index: Index,
    scoring: Scoring,
    by: By = "algorithm",
    normalize: Normalize = "none",
    baselines: Baselines | None = None,
    envs: Collection[str] = (),
    fresh: bool = False,
) -> Aggregate:
    """Over `envs`, or all environments. Runs that do not say theirs are left out."""
    warnings, board = [], []
    with index.lock:
        if absent := set(envs) - index.groups.by_env.keys():
            warnings.append(f"No run has the environment {_names(absent)}.")
        for env in sorted(env for env in index.groups.by_env if env and (env in envs or not envs)):
            found = standings(
                index, (each for each in index.groups.by_env[env].values() if each.fresh == fresh), scoring
            )
            warnings += [
                f"{env}: {warning}"
                for warning in warnings_for(Counter(each.basis for each in found), scoring)
            ]
            board += found
        entrants = _entrants(board, by)
    _normalise(entrants, normalize, baselines or {})
    for entrant in entrants:
        for env in [env for env, values in entrant.scores.items() if not (np.abs(values) < _LARGEST).all()]:
            warnings.append(
                f"{env}: the scores of {entrant.label} are too large to compute with, and are left out."
            )
            del entrant.scores[env]
    warnings = _warnings(entrants, by, normalize) + warnings
    ranked = sorted(
        (each for each in entrants if each.scores), key=lambda each: (-_iqm(each.scores), each.label)
    )
    if len(ranked) > MOST_ROWS:
        warnings.append(f"Only the top {MOST_ROWS} of {count(len(ranked), by)} are shown.")
    rows, improvements = _estimate(ranked[:MOST_ROWS]) if ranked else ([], [])
    return Aggregate(rows, improvements, warnings)
