"""The wrappers of a spec: how one is written, which are Gymnasium's, and how they are shown."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field, model_validator

from rlboard.credentials import without_credentials
from rlboard.spec.validation import Checked

MAX_WRAPPERS = 20

OWN_WRAPPERS = (
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "DelayedRewardWrapper",
    "HistoryWrapper",
    "MaskObservation",
    "ResizeImage",
    "TimeFeatureWrapper",
)
"""Those in `rlboard.envs.zoo_wrappers`, which the RL Baselines3 Zoo's entries need."""

HARMLESS_WRAPPERS = (
    "AtariPreprocessing",
    "ClipAction",
    "ClipReward",
    "DelayObservation",
    "DiscretizeAction",
    "DiscretizeObservation",
    "DtypeObservation",
    "FilterObservation",
    "FlattenObservation",
    "FrameStackObservation",
    "GrayscaleObservation",
    "MaxAndSkipObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "OrderEnforcing",
    "RecordEpisodeStatistics",
    "RepeatAction",
    "RescaleAction",
    "RescaleObservation",
    "ReshapeObservation",
    "ResizeObservation",
    "StickyAction",
    "TimeAwareObservation",
    "TimeLimit",
    *OWN_WRAPPERS,
)
"""Gymnasium's and our wrappers that touch no file, open no window and take no code. Anyone may name them."""

_SKIPPING_STEPS = ("AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction")


class Wrapper(Checked):
    """One wrapper around the environment. A name alone stands for one without arguments."""

    name: str = Field(min_length=1, max_length=200)
    """The name of one of Gymnasium's or rlboard's wrappers, or `module:Class`."""
    kwargs: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


def as_plain(wrappers: Iterable[Wrapper | Mapping[str, Any] | str]) -> list[dict[str, Any]]:
    """Each wrapper as a dictionary of its `name` and `kwargs`. Raises `InvalidInput` for a malformed one."""
    return [
        Wrapper.parse(wrapper, f"wrappers.{place}").model_dump() for place, wrapper in enumerate(wrappers)
    ]


def public_wrappers(wrappers: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The wrappers without the credentials among their arguments."""
    return [
        {"name": wrapper["name"], "kwargs": without_credentials(wrapper.get("kwargs") or {})}
        for wrapper in wrappers
    ]


def _argument_text(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if is_whole else value, sort_keys=True)


def describe_wrappers(wrappers: Iterable[Mapping[str, Any]]) -> list[str]:
    """Each wrapper as `FrameStackObservation(stack_size=4)`. Groups' ids hash this, so it must not change."""
    described = []
    for wrapper in public_wrappers(wrappers):
        pairs = [f"{name}={_argument_text(value)}" for name, value in sorted(wrapper["kwargs"].items())]
        described.append(f"{wrapper['name']}({', '.join(pairs)})" if pairs else wrapper["name"])
    return described


def wrapped_time_limit(wrappers: Iterable[Mapping[str, Any]]) -> str | None:
    """The limit that `TimeLimit` wrappers set, which is part of the task, or None if there is none.

    It counts the steps of whatever it wraps, so wrappers inside it that may skip steps are named with it.
    """
    limits: list[str] = []
    inside: list[str] = []
    for wrapper in wrappers:
        if wrapper["name"] == "TimeLimit":
            steps = _argument_text((wrapper.get("kwargs") or {}).get("max_episode_steps"))
            limits.append(f"{steps} steps of {', '.join(inside)}" if inside else steps)
        elif wrapper["name"] in _SKIPPING_STEPS or ":" in wrapper["name"]:
            inside += describe_wrappers([wrapper])
    return "; ".join(limits) or None
