"""Whether an off-policy model's last observations can have come straight from its environment.

Its zip does not say whether it was trained under a `VecNormalize`. With one, `_last_obs` is
`_last_original_obs` normalised. Without, it is the observation one step later, or the first of a new episode.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.trainer.sb3_zip.inputs import is_image, parts_of
from rlboard.trainer.sb3_zip.saved_model import Observation

_STEPS, _RESETS = 1000, 200
_MAX_SECONDS = 10.0
"""A slow environment gets fewer resets, and fewer steps."""
_SLACK = 1e-4
_MARGIN = 2.0
"""How far beyond what was seen here an observation may lie, and still count as the environment's own."""


def by_key(observation: Any) -> dict[Any, Any]:
    return observation if isinstance(observation, dict) else {None: observation}


def _rows(observations: Observation, keys: list[str | None]) -> NDArray[np.float64]:
    """Those parts of a batch of observations, side by side."""
    parts = [np.asarray(by_key(observations)[key], np.float64) for key in keys]
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def _within_time(count: int) -> Iterator[int]:
    deadline = time.monotonic() + _MAX_SECONDS
    return (number for number in range(count) if number < 2 or time.monotonic() < deadline)


class _Played(NamedTuple):
    """What the environment's own observations look like."""

    firsts: NDArray[np.float64]
    """The first observation of many episodes."""
    seen: NDArray[np.float64]
    """Those, and the observation after each step."""
    largest_change: NDArray[np.float64]
    """Of each number, in one step."""


def _play(env: Any, act: Callable[[Any], Any], keys: list[str | None]) -> _Played:
    """Play with the policy, and for a third of the steps at random."""

    def row(observation: Any) -> NDArray[np.float64]:
        return np.concatenate([np.ravel(by_key(observation)[key]) for key in keys], dtype=np.float64)

    firsts = [row(env.reset(seed=seed)[0]) for seed in _within_time(_RESETS)]
    observation, _ = env.reset(seed=0)
    env.action_space.seed(0)
    before, after = [], []
    for step in _within_time(_STEPS):
        before.append(row(observation))
        action = env.action_space.sample() if step % 300 >= 200 else act(observation)
        observation, _, terminated, truncated, _ = env.step(action)
        after.append(row(observation))
        if terminated or truncated:
            observation, _ = env.reset()
    return _Played(np.array(firsts), np.array(firsts + after), np.abs(np.subtract(after, before)).max(axis=0))


def _keeps_equations(row: NDArray[Any], previous: NDArray[Any], seen: NDArray[Any]) -> bool | None:
    """Whether the row keeps the equations that all others do, such as cos^2 + sin^2 = 1. None if none do.

    The equations are those in the numbers and their squares. They also cover flags, and one-hot parts.
    """
    varies = seen.std(axis=0) > 1e-6
    if not 0 < 10 * varies.sum() <= len(seen) or not np.isfinite(seen).all():
        return None
    mean, std = seen[:, varies].mean(axis=0), seen[:, varies].std(axis=0)

    def terms(rows: NDArray[Any]) -> NDArray[Any]:
        scaled = (rows[:, varies] - mean) / std
        return np.hstack([np.ones((len(rows), 1)), scaled, scaled**2])

    _, sizes, directions = np.linalg.svd(terms(seen) / np.sqrt(len(seen)), full_matrices=False)
    equations = directions[sizes < 1e-6]
    of_row, of_previous = np.linalg.norm(terms(np.array([row, previous])) @ equations.T, axis=1)
    return bool(of_row < 1e-2) if len(equations) and of_previous < 1e-4 else None


def _is_among(row: NDArray[Any], samples: NDArray[Any]) -> bool:
    """Whether a row is about as near to the samples as they are to each other."""
    scale = np.ptp(samples, axis=0) + 1e-6

    def distances(point: NDArray[Any]) -> NDArray[Any]:
        return np.sort(np.abs((samples - point) / scale).max(axis=1))

    return bool(distances(row)[0] <= _MARGIN * max(distances(sample)[1] for sample in samples) + 1e-3)


def why_not_raw(
    last: Observation, original: Observation, space: Space[Any], env: Any, act: Callable[[Any], Any]
) -> str | None:
    """What shows that `last` was normalised, or None if nothing does. None is no proof of the opposite."""
    parts = parts_of(space)
    keys = [key for key, part in parts.items() if isinstance(part, spaces.Box) and not is_image(part)]
    if not keys:
        return None
    for key in keys:
        # A VecNormalize gives float32, whatever it gets.
        if by_key(last)[key].dtype != by_key(original)[key].dtype:
            return "its last observation has another number type than the environment gave"
    played = _play(env, act, keys)
    boxes: list[Any] = [parts[key] for key in keys]
    low, high = (np.concatenate([getattr(box, side).ravel() for box in boxes]) for side in ("low", "high"))

    def is_outside(rows: NDArray[Any]) -> bool:
        return bool(((rows < low - _SLACK) | (rows > high + _SLACK)).any())

    for row, previous in zip(_rows(last, keys), _rows(original, keys), strict=True):
        # Some environments leave their own bounds.
        if is_outside(row) and not is_outside(previous) and not is_outside(played.seen):
            return "its last observation is outside the environment's bounds"
        keeps_equations = _keeps_equations(row, previous, played.seen)
        if keeps_equations is False:
            return "its last observation is unlike any that the environment gives"
        # A few numbers may jump on a rare event, such as a contact. Normalising moves most of them.
        jumps = np.abs(row - previous) > _MARGIN * played.largest_change + 1e-6
        if not keeps_equations and jumps.mean() >= 0.5 and not _is_among(row, played.firsts):
            return "its last observation is neither one step from the one before, nor the start of an episode"
    return None
