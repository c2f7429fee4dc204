"""The parameters that a run does not store, since they are `ADDED_LATER` and at their defaults."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rlboard.spec.algorithms import all_algorithms


@lru_cache(maxsize=256)
def unstored_defaults(algorithm: str | None, model: str | None) -> Mapping[str, Any]:
    """What those parameters are in a run that lacks them. An algorithm that is not installed has none."""
    entry = all_algorithms().get(algorithm or "")
    return entry.params_for(model).added_later() if entry and model and model in entry.models else {}
