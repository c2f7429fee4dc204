"""Bringing an environment back to the middle of an episode, without knowing what is inside it.

Its random generators are put back to where they were before the reset, and the episode's actions are taken
again. The batch then checks that the environment shows what it showed before.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

MAX_ACTIONS = 100_000
_MAX_ITEMS, _MAX_DEPTH = 256, 12


def _find_generators(value: Any, path: str, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Find NumPy's random generators in an environment, its wrappers, and the environments that it holds."""
    if id(value) in seen or depth > _MAX_DEPTH:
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
    for name, part in islice(parts, _MAX_ITEMS):
        is_wrapped = name == "env" and isinstance(value, gymnasium.Wrapper)
        yield from _find_generators(part, f"{path}/{name}", seen, depth if is_wrapped else depth + 1)


def generators_of(env: Any) -> dict[str, Any]:
    """The environment's bit generators, by the paths under which a checkpoint holds their states."""
    return dict(_find_generators(env, "", set()))


class EpisodeReplay:
    """The record of one environment's episode under way. The batch appends each action to `actions`."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._seed: int | None = None
        self._generators: dict[str, Any] = {}
        self._reset_states: dict[str, Any] = {}
        self.actions: deque[Any] = deque(maxlen=MAX_ACTIONS)

    def reset(self, seed: int | None = None) -> Any:
        """Reset the environment and start a new record. Returns the observation and the `info`."""
        self._seed = seed
        self.actions.clear()
        if seed is None:
            self._reset_states = {path: generator.state for path, generator in self._generators.items()}
            return self._env.reset()
        result = self._env.reset(seed=seed)
        self._generators, self._reset_states = generators_of(self._env), {}
        return result

    def state(self) -> dict[str, Any]:
        return {"seed": self._seed, "generators": self._reset_states, "actions": np.array(self.actions)}

    def reset_as(self, state: dict[str, Any]) -> Any:
        """Repeat the reset with which a saved episode began."""
        for path in self._generators.keys() & state["generators"].keys():
            self._generators[path].state = state["generators"][path]
        return self.reset(state["seed"])
