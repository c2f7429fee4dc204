"""What an environment's id alone says: which presets fit it, and its usual model."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from rlboard.spec.env_spec import EnvSpec

SHOW_PIXELS = ("procgen/*", "ALE/*", "dmc/*-pixels-v0", "rlboard/Harvest-v0")


def closest_pattern(env: str, patterns: Iterable[str]) -> str | None:
    """The id itself if it is among `patterns`, or else the longest pattern with a `*` that matches it."""
    matching = [name for name in patterns if name == env or ("*" in name and fnmatchcase(env, name))]
    return max(matching, key=lambda name: (name == env, len(name)), default=None)


def is_raw_atari(env: EnvSpec) -> bool:
    """Whether this is ale-py's own environment, without preprocessing. Giving `obs_type` asks for that."""
    return env.id.startswith("ALE/") and "obs_type" in env.kwargs


def default_model(env: EnvSpec) -> str:
    """By name and not by space, so that a spec for any other environment means what it always has."""
    return "impala" if closest_pattern(env.id, SHOW_PIXELS) and not is_raw_atari(env) else "mlp"
