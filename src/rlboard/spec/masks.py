"""Deciding whether a run trains with action masks."""

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import all_algorithms, find_algorithm
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.params import Params
from rlboard.spec.run import RunSpec

_MASKABLE = ("discrete", "multi_discrete", "multi_binary")
_OPT_OUT = "set params.action_masks to false, to train without them"


def with_action_masks(params: Params, spec: RunSpec, facts: EnvFacts) -> Params:
    """Decide `action_masks`. It stays None if the environment gives none, so that it splits no group."""
    if not facts.gives_masks:
        if params.action_masks:
            places = "action_masks(), or action_mask in the observation or in info"
            raise InvalidInput("params.action_masks", f"{spec.env} gives no masks; it would need {places}")
        return params.model_copy(update={"action_masks": None})
    if params.action_masks is False:
        return params
    if (kind := facts.action_space["type"]) not in _MASKABLE:
        cause = f"{spec.env} gives action masks, but {kind} actions cannot be masked"
        raise InvalidInput("env", f"{cause}; {_OPT_OUT}")
    if not find_algorithm(spec.algorithm).takes_masks:
        entries = all_algorithms().items()
        fitting = [repr(name) for name, entry in entries if entry.takes_masks and kind in entry.action_spaces]
        cause = f"{spec.algorithm} cannot honour the action masks of {spec.env}"
        raise InvalidInput("algorithm", f"{cause}; use {' or '.join(fitting)}, or {_OPT_OUT}")
    if facts.mask_problem:
        raise InvalidInput("env", f"{spec.env}: {facts.mask_problem}. Mend its masks, or {_OPT_OUT}")
    return params.model_copy(update={"action_masks": True})
