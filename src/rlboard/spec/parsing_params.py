"""Parsing the parameters that a user gave, with a hint where a name belongs to other algorithms."""

from typing import Any

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import ALGORITHMS, find_algorithm
from rlboard.spec.params import Params


def _explained(algorithm: str, name: str, cause: str) -> str:
    owners = [other for other, entry in ALGORITHMS.items() if name in entry.params.model_fields]
    if not (cause.startswith("unknown name") and owners and algorithm in ALGORITHMS) or algorithm in owners:
        return cause
    return f"unknown name {name!r} for {algorithm}; it goes with {' or '.join(map(repr, owners))}"


def parse_params(algorithm: str, model: str, given: dict[str, Any], within: str = "params") -> Params:
    """Validate the parameters of an algorithm with a model, or raise `InvalidInput`."""
    try:
        return find_algorithm(algorithm).params_for(model).parse(given, within)
    except InvalidInput as error:
        first, *more = (
            (field, _explained(algorithm, field.removeprefix(f"{within}."), cause))
            for field, cause in error.problems
        )
        raise InvalidInput(*first, more) from None


def displaced_by(given: dict[str, Any]) -> list[str]:
    """The parameters whose earlier values, a preset's or a live run's, give way to these."""
    names = ["utd"] if "gradient_steps" in given else []
    if given.get("target_update_interval") is not None:
        names.append("target_sync_updates")
    if given.get("target_sync_updates") is not None:
        names.append("target_update_interval")
    return names
