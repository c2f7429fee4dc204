"""Registry entries for the third-party families: Procgen, DeepMind Control, MinAtar, Atari and so on.

The ids of the first three are listed here, so that listing them imports no package. The others add theirs
when they are imported.
"""

import importlib
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator, registry

# Each game's time limit, and its modes besides Easy and Hard.
_PROCGEN = {
    "Bigfish": (6000, ""),
    "Bossfight": (4000, ""),
    "Caveflyer": (1000, "Memory"),
    "Chaser": (1000, "Extreme"),
    "Climber": (1000, ""),
    "Coinrun": (1000, ""),
    "Dodgeball": (1000, "Extreme Memory"),
    "Fruitbot": (1000, ""),
    "Heist": (1000, "Memory"),
    "Jumper": (1000, "Memory"),
    "Leaper": (500, "Extreme"),
    "Maze": (500, "Memory"),
    "Miner": (1000, "Memory"),
    "Ninja": (1000, ""),
    "Plunder": (4000, ""),
    "Starpilot": (1000, "Extreme"),
}
# Each domain's tasks.
_CONTROL = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
_CONTROL_STEPS = 1000
_MINATAR = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
# MinAtar has no time limit, and in some of its games an episode can go on for ever.
_MINATAR_STEPS = 10_000
ATARI_FRAMES = 108_000
"""The time limit of an Atari episode, which is half an hour of play."""
ATARI_FRAME_SKIP = 4

unadapted_ids: set[str] = set()
"""The ids that a family's package registered for itself. No run may use them, since a worker lacks them."""
adapted_specs: dict[str, EnvSpec] = {}
"""Atari and MiniGrid as runs see them. In Gymnasium's registry, the same ids mean the raw environments."""


def import_unadapted(package: str) -> Any:
    """Import a family's package, and note the ids that it registers in `unadapted_ids`."""
    before = set(registry)
    module = importlib.import_module(package)
    unadapted_ids.update(registry.keys() - before)
    return module


def _create(entry_point: str, /, *arguments: str, **kwargs: Any) -> Any:
    creator: Any = load_env_creator(entry_point)
    return creator(*arguments, **kwargs)


def bound_spec(env: str, entry_point: str, *arguments: str, limit: int) -> EnvSpec:
    """A registry entry with `arguments` bound by position, so that `env_kwargs` cannot change the game."""
    return EnvSpec(env, partial(_create, entry_point, *arguments), max_episode_steps=limit)


def with_time_limit(spec: EnvSpec, kwargs: Mapping[str, Any]) -> EnvSpec:
    """A family's registry entry, with the time limit that goes with these `env_kwargs`."""
    skip = kwargs.get("frame_skip")
    if spec.namespace == "ALE" and isinstance(skip, int) and skip > 0:
        return replace(spec, max_episode_steps=math.ceil(ATARI_FRAMES / skip))
    if spec.namespace == "dmc" and kwargs.get("max_episode_steps") and callable(spec.entry_point):
        return replace(spec, entry_point=partial(spec.entry_point, suite_time_limit=False))
    return spec


@cache
def family_specs() -> dict[str, EnvSpec]:
    """The registry entries of Procgen, DeepMind Control and MinAtar, by id."""
    specs = []
    for game, (limit, modes) in _PROCGEN.items():
        for mode in ("Easy", "Hard", *modes.split()):
            name = f"{game}{mode}-v0"
            specs.append(bound_spec(f"procgen/{name}", "rlboard.envs.procgen:Procgen", name, limit=limit))
    for domain, tasks in _CONTROL.items():
        for task in tasks.split():
            for suffix, kind in (("", "ControlStates"), ("-pixels", "ControlPixels")):
                env, creator = f"dmc/{domain}-{task}{suffix}-v0", f"rlboard.envs.control:{kind}"
                specs.append(bound_spec(env, creator, domain, task, limit=_CONTROL_STEPS))
    for game in _MINATAR:
        for version, actions in enumerate(("all", "minimal")):
            env = f"MinAtar/{game.title().replace('_', '')}-v{version}"
            specs.append(bound_spec(env, "rlboard.envs.minatar:MinAtar", game, actions, limit=_MINATAR_STEPS))
    return {spec.id: spec for spec in specs}
