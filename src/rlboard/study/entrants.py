"""Reading and checking the scores that `decide` is given."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.wording import count

Episodes = NDArray[np.float64]
"""One run's value on each test episode."""

Scores = Mapping[str, Iterable[float | None]]
SeedEpisodes = Mapping[str, Iterable[Iterable[float] | None]]
Baselines = Mapping[str, Iterable[float] | float | None]

_LARGEST = 1e150
"""The square of anything larger may overflow, so it is taken for the score of a run that diverged."""


@dataclass(frozen=True)
class Entrant:
    """A variant's results so far, with None for a seed that failed. A baseline has one at most."""

    name: str
    scores: list[float | None]
    episodes: list[Episodes | None]
    """For each seed. Where only scores were given, a score stands for a single episode."""
    is_baseline: bool = False
    is_exact: bool = False
    """Whether it is a baseline given as a known level, and not as a sample of episodes."""


def _listed(field: str, values: Any, what: str) -> list[Any]:
    is_ordered = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping | Set)
    if not is_ordered or getattr(values, "ndim", 1) == 0:
        raise InvalidInput(field, f"must be a list of {what}, got {type(values).__name__}")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _named(field: str, table: Any, what: str) -> dict[str, Any]:
    """A mapping's items, or the columns of a pandas frame."""
    if not hasattr(table, "items"):
        raise InvalidInput(field, f"must map each name to its {what}, got {type(table).__name__}")
    named: dict[str, Any] = {}
    for name, values in table.items():
        if not isinstance(name, str) or not name:
            raise InvalidInput(field, f"a name must be text that is not empty, got {name!r}")
        if name in named:
            raise InvalidInput(field, f"{name!r} is there twice")
        named[name] = values
    return named


def _score(field: str, position: int, value: Any) -> float | None:
    """None for a failure. That includes NaN and `pandas.NA`, which is what numpy and pandas make of None."""
    if not isinstance(value, float):
        if value is None or type(value).__name__ == "NAType":
            return None
        if not isinstance(value, Real | Decimal | np.bool_):
            got = repr(value) if isinstance(value, str) else type(value).__name__
            raise InvalidInput(f"{field}[{position}]", f"must be a number, or None for a failure, got {got}")
        value = float(value) if isinstance(value, bool) else to_number(value)
    return float(value) if value is not None and math.fabs(value) < _LARGEST else None


def _numbers(field: str, values: Any, what: str) -> list[float | None]:
    return [_score(field, position, value) for position, value in enumerate(_listed(field, values, what))]


def _episodes(field: str, values: Any) -> Episodes | None:
    """None for a run that failed, or that has an episode with no finite value."""
    if values is None:
        return None
    numbers = _numbers(field, values, "values, one for each test episode")
    return None if None in numbers else np.array(numbers, dtype=np.float64)


def _baseline(name: str, values: Any) -> Entrant:
    is_exact = isinstance(values, Real)
    played = _episodes(f"baselines.{name}", [values] if is_exact else values)
    if played is None:
        return Entrant(name, [None], [None], is_baseline=True)
    if not len(played):
        return Entrant(name, [], [], is_baseline=True)
    return Entrant(name, [float(played.mean())], [played], is_baseline=True, is_exact=is_exact)


def _variant(name: str, values: Any, episodes: dict[str, Any] | None) -> Entrant:
    scores = _numbers(f"scores.{name}", values, "scores, one for each seed")
    if episodes is None:
        return Entrant(name, scores, [None if score is None else np.array([score]) for score in scores])
    field = f"episodes.{name}"
    rows = _listed(field, episodes.get(name, []), "lists, one for each seed")
    if len(rows) != len(scores):
        raise InvalidInput(field, f"has {count(len(rows), 'seed')}, and scores.{name} has {len(scores):,}")
    played: list[Episodes | None] = []
    for seed, (score, row) in enumerate(zip(scores, rows, strict=True)):
        if score is not None and row is None:
            raise InvalidInput(f"{field}[{seed}]", "is None, but that seed has a score")
        played.append(None if score is None else _episodes(f"{field}[{seed}]", row))
    scores = [None if row is None else score for score, row in zip(scores, played, strict=True)]
    return Entrant(name, scores, played)


def _check_same_episodes(entrants: list[Entrant], has_episodes: bool) -> None:
    lengths = {
        len(row): entrant
        for entrant in entrants
        for row in entrant.episodes
        if row is not None and not entrant.is_exact
    }
    if 0 in lengths:
        raise InvalidInput(f"episodes.{lengths[0].name}", "has a seed with a score and no episodes")
    if len(lengths) < 2:
        return
    if not has_episodes and not all(entrant.is_baseline for entrant in lengths.values()):
        cause = "are needed to pair each seed with a baseline's episodes; or give the baseline as one number"
        raise InvalidInput("episodes", cause)
    found = ", ".join(f"{entrant.name} has {length:,}" for length, entrant in lengths.items())
    raise InvalidInput("episodes", f"every run must have played the same episodes, but {found}")


def read_entrants(
    scores: Scores, baselines: Baselines | None = None, episodes: SeedEpisodes | None = None
) -> list[Entrant]:
    """The variants and then the baselines, in the order given. Raises `InvalidInput`."""
    trained = _named("scores", scores, "seeds' scores")
    fixed = {} if baselines is None else _named("baselines", baselines, "episodes' values")
    played = None if episodes is None else _named("episodes", episodes, "seeds' episodes")
    if twice := [name for name in fixed if name in trained]:
        raise InvalidInput("baselines", f"{twice[0]!r} is also in scores")
    if strays := [name for name in played or {} if name not in trained]:
        raise InvalidInput("episodes", f"{strays[0]!r} is not in scores")
    if played and not fixed:
        raise InvalidInput("episodes", "are used only against baselines, and there are none")
    if (variants := len(trained) + len(fixed)) < 2:
        raise InvalidInput("scores", f"needs at least two variants to compare, got {variants}")
    entrants = [_variant(name, values, played or None) for name, values in trained.items()]
    entrants += [_baseline(name, values) for name, values in fixed.items()]
    _check_same_episodes(entrants, has_episodes=bool(played))
    return entrants
