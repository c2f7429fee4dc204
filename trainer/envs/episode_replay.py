"""Bringing an environment back to the middle of an episode, without knowing what is inside it.

Its random generators are put back to where they were before the reset, and the episode's actions are taken
again. Whoever asks then checks that it shows what it showed before.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

LONGEST_EPISODE = 100_000
_MOST_ITEMS, _MOST_DEPTH = 256, 12


def _find_generators(value: Any, path: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """NumPy's, in an environment, its wrappers, and the environments that it holds."""
    if id(value) in seen or depth > _MOST_DEPTH:
        return
    seen.add(id(value))
    parts: Any = ()
    match value:
        case np.random.Generator():
            yield path, value.bit_generator
        case np.random.RandomState():
            yield path, value._bit_generator
        case gymnasium.Env() | pettingzoo.ParallelEnv() | pettingzoo.AECEnv():
            parts = vars(value).items()
        case dict():
            parts = value.items()
        case list() | tuple():
            parts = enumerate(value)
    for name, part in islice(parts, _MOST_ITEMS):
        yield from _find_generators(part, f"{path}/{name}", seen, depth + 1)


class EpisodeReplay:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._seed: int | None = None
        self._generators: dict[str, Any] = {}
        self._before: dict[str, Any] = {}
        self.actions: deque[Any] = deque(maxlen=LONGEST_EPISODE)

    def reset(self, seed: int | None = None) -> Any:
        """Resets the environment, and returns what it shows."""
        self._seed = seed
        self.actions.clear()
        if seed is None:
            self._before = {path: generator.state for path, generator in self._generators.items()}
            return self._env.reset()[0]
        observation = self._env.reset(seed=seed)[0]
        self._generators, self._before = dict(_find_generators(self._env, "", set())), {}
        return observation

    def state(self) -> dict[str, Any]:
        return {"seed": self._seed, "generators": self._before, "actions": np.array(self.actions)}

    def reset_as(self, state: dict[str, Any]) -> Any:
        for path in self._generators.keys() & state["generators"].keys():
            self._generators[path].state = state["generators"][path]
        return self.reset(state["seed"])
