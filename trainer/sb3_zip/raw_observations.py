"""Whether an off-policy model's last observations can have come straight from its environment.

Its zip does not say whether it was trained under a `VecNormalize`. With one, `_last_obs` is
`_last_original_obs` normalised. Without, it is the observation one step later, or the first of a new episode.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.trainer.sb3_zip.inputs import is_image, parts_of
from rlboard.trainer.sb3_zip.saved_model import Observation

_STEPS, _RESETS = 1000, 200
_MAX_SECONDS = 10.0
"""A slow environment gets fewer resets, and fewer steps."""
_MARGIN = 1.5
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


def _play(env: Any, act: Callable[[Any], Any], keys: list[str | None]) -> tuple[NDArray[Any], NDArray[Any]]:
    """First observations, and the largest change of each number in one step. Some actions are random."""

    def row(observation: Any) -> NDArray[np.float64]:
        return np.concatenate([np.ravel(by_key(observation)[key]) for key in keys], dtype=np.float64)

    firsts = np.array([row(env.reset(seed=seed)[0]) for seed in _within_time(_RESETS)])
    observation, _ = env.reset(seed=0)
    env.action_space.seed(0)
    largest = np.zeros(firsts.shape[1])
    for step in _within_time(_STEPS):
        before = row(observation)
        action = env.action_space.sample() if step % 300 >= 200 else act(observation)
        observation, _, terminated, truncated, _ = env.step(action)
        largest = np.fmax(largest, np.abs(row(observation) - before))
        if terminated or truncated:
            observation, _ = env.reset()
    return firsts, largest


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
    after, before = _rows(last, keys), _rows(original, keys)
    firsts, largest = _play(env, act, keys)
    for row, previous in zip(after, before, strict=True):
        # A few numbers may jump on a rare event, such as a contact. Normalising moves most of them.
        jumps = np.abs(row - previous) > _MARGIN * largest + 1e-6
        if jumps.mean() > 0.3 and not _is_among(row, firsts):
            return "its last observation is neither one step from the one before, nor the start of an episode"
    return None
