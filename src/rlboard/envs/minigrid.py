"""MiniGrid and BabyAI, with observations that a network can read, and `is_success` in `info`.

Importing this module imports MiniGrid, and adds each of its tasks to `adapted_specs` under its usual id.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
from minigrid.envs.babyai.core.roomgrid_level import BabyAIMissionSpace
from minigrid.wrappers import FullyObsWrapper
from numpy.typing import NDArray

from rlboard.envs.families import adapted_specs
from rlboard.envs.family_names import is_plain_minigrid

_CODES = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), len(STATE_TO_IDX))
"""How many values each of a cell's three numbers can have: its object, its colour and its state."""

# A word's place in this list is its number, which trained weights depend on. Number 0 is padding.
_WORDS = (
    *("", "go", "pick", "open", "put", "next", "and", "then", "after"),
    *("red", "green", "blue", "purple", "yellow", "grey"),
    *("door", "key", "ball", "box", "object", "left", "right", "front", "behind"),
)
_FILLER_WORDS = {"the", "a", "to", "up", "on", "your", "in", "of", "you"}
# The longest mission joins four clauses such as "put red ball left next blue key behind" with three words.
_MOST_WORDS = 4 * 8 + 3


class TemplateMissions:
    """Missions that fill the blanks of one sentence. Each becomes the choice that was made for each blank."""

    def __init__(self, missions: Any) -> None:
        blanks = missions.ordered_placeholders or []
        self.sizes = [len(words) for words in blanks]
        self._choices = {
            missions.mission_func(*(word for _, word in filled)): [number for number, _ in filled]
            for filled in product(*map(enumerate, blanks))
        }

    def encode(self, mission: str) -> list[int]:
        if mission not in self._choices:
            raise ValueError(f"the mission {mission!r} is not in the environment's MissionSpace")
        return self._choices[mission]


class WordMissions:
    """BabyAI's missions, which follow a grammar. Each becomes its words in order, without the fillers."""

    sizes = [len(_WORDS)] * _MOST_WORDS

    def encode(self, mission: str) -> list[int]:
        words = [word for word in mission.replace(",", " ").split() if word not in _FILLER_WORDS]
        if len(words) > _MOST_WORDS or not set(words) <= set(_WORDS):
            raise ValueError(f"the mission {mission!r} is not in BabyAI's language")
        return [_WORDS.index(word) for word in words] + [0] * (_MOST_WORDS - len(words))


class ReadableMiniGrid(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes each cell of `image` one-hot and `mission` numbers, and reports `is_success`.

    A mission that never varies tells the agent nothing, and is left out.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        original: Any = env.observation_space
        parts = dict(original.spaces)
        missions = parts.pop("mission")
        self._missions = (
            WordMissions() if isinstance(missions, BabyAIMissionSpace) else TemplateMissions(missions)
        )
        if self._missions.sizes:
            parts["mission"] = spaces.MultiDiscrete(self._missions.sizes)
        height, width, _ = parts["image"].shape
        parts["image"] = spaces.Box(0, 1, (height, width, sum(_CODES)), np.uint8)
        self.observation_space = spaces.Dict(parts)
        # For each channel: which of a cell's three numbers it looks at, and the value that turns it on.
        self._numbers = np.repeat(np.arange(len(_CODES)), _CODES)
        self._values = np.concatenate([np.arange(count, dtype=np.uint8) for count in _CODES])

    def _one_hot(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        flags: NDArray[np.bool_] = image.take(self._numbers, axis=-1) == self._values
        return flags.view(np.uint8)

    def _readable(self, observation: dict[str, Any]) -> dict[str, Any]:
        readable: dict[str, Any] = observation | {"image": self._one_hot(observation["image"])}
        if mission := self._missions.encode(readable.pop("mission")):
            readable["mission"] = np.array(mission)
        return readable

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._readable(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # Every task pays for success only. Lava and wrong answers also end an episode, but earn nothing.
        is_success = bool(terminated and float(reward) > 0)
        return self._readable(observation), reward, terminated, truncated, {"is_success": is_success} | info


def _create(entry_point: str, /, full_view: bool = False, **kwargs: Any) -> ReadableMiniGrid:
    if not isinstance(full_view, bool):
        raise ValueError(f"full_view should be true or false, got {full_view!r}")
    creator: Any = load_env_creator(entry_point)
    env = creator(**kwargs)
    return ReadableMiniGrid(FullyObsWrapper(env) if full_view else env)


for _spec in gymnasium.registry.values():
    if is_plain_minigrid(_spec.id):
        # Bound by position, so that env_kwargs cannot name other code to load.
        adapted_specs[_spec.id] = replace(_spec, entry_point=partial(_create, str(_spec.entry_point)))
