"""A request to score finished runs on another task, and the names of the metrics that it gives."""

import re
from typing import Any

from pydantic import Field, field_validator

from rlboard.spec.measures import INFO, MOST_INFO_KEYS, RETURN, SUCCESS_RATE, Aggregation
from rlboard.spec.run import InfoKey
from rlboard.spec.validation import Checked, Whole

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}"
DEFAULT_EPISODES = 100
MOST_RUNS = 1000

_METRIC = re.compile(rf"({NAME})/({RETURN}|{SUCCESS_RATE}|{INFO}.+)", re.DOTALL)
# What the names of rlboard's own metrics, Stable-Baselines3's and CleanRL's start with.
_RESERVED = re.compile(r"(train|eval|test|validation)(_info)?|info|time|rollout|charts|losses", re.IGNORECASE)


def split_metric(metric: str | None) -> tuple[str, str] | None:
    """The name and the measure in a metric such as `winter/return`, if an evaluation could give it."""
    found = _METRIC.fullmatch(metric or "")
    return (found[1], found[2]) if found and not _RESERVED.fullmatch(found[1]) else None


class EvaluationRequest(Checked):
    """A request that each run's best weights play the same episodes of one task.

    With a name that the environment has already, whatever is left out is as it was then.
    """

    runs: list[str] = Field(min_length=1, max_length=MOST_RUNS)
    """The ids of finished runs or baselines of one environment."""
    name: str
    """The results are `NAME/return`, `NAME/success_rate` and `NAME/info/KEY`."""
    env_kwargs: dict[str, Any] | None = None
    """All of the task's arguments. Those that a run trained with play no part."""
    episodes: Whole | None = Field(None, ge=1, le=10_000)
    """How many episodes to play. By default, as many as the runs' tests if those agree, and otherwise 100."""
    test_options: list[dict[str, Any]] | None = Field(None, min_length=1, max_length=10_000)
    """A list of `options` for `reset`. Each is played once."""
    info: dict[InfoKey, Aggregation] | None = Field(None, max_length=MOST_INFO_KEYS)
    """How a key of `info` becomes an episode's value. By default, as the runs say."""
    opponent: str | None = Field(None, max_length=200)
    """For a turn-based game, `random` or `module:function`. By default, the one that the runs share."""

    @field_validator("name")
    @classmethod
    def _usable(cls, name: str) -> str:
        if not re.fullmatch(NAME, name):
            raise ValueError("should be up to 40 letters, digits, _, - and ., the first a letter or a digit")
        if _RESERVED.fullmatch(name):
            raise ValueError("is reserved, since other metrics start with it")
        return name
