"""What follows from an environment's id alone: which presets match it, and its default model."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from rlboard.spec.env_spec import EnvSpec

PIXEL_ENVS = ("procgen/*", "ALE/*", "dmc/*-pixels-v0", "rlboard/Harvest-v0")
"""The patterns of the ids whose observations are images."""
GRID_ENVS = ("MiniGrid-*", "BabyAI-*", "MinAtar/*")
"""The patterns of those whose observations are small grids."""


def closest_pattern(env: str, patterns: Iterable[str]) -> str | None:
    """The id itself if it is among `patterns`, or else the longest pattern with a `*` that matches it."""
    matching = [name for name in patterns if name == env or ("*" in name and fnmatchcase(env, name))]
    return max(matching, key=lambda name: (name == env, len(name)), default=None)


def is_raw_atari(env: EnvSpec) -> bool:
    """Whether this is ale-py's own environment, without preprocessing. Giving `obs_type` asks for that."""
    return env.id.startswith("ALE/") and "obs_type" in env.kwargs


def default_model(env: EnvSpec) -> str:
    """The model of a spec that names none. It goes by id, not by space, so old specs keep their meaning."""
    if closest_pattern(env.id, GRID_ENVS):
        return "cnn"
    return "impala" if closest_pattern(env.id, PIXEL_ENVS) and not is_raw_atari(env) else "mlp"
