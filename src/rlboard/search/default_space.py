"""Fitting an algorithm's default search space to one base run."""

from collections.abc import Callable
from typing import Any

from rlboard.errors import InvalidInput
from rlboard.search.space import Point
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.search_spaces import FOR_CONTINUOUS_ACTIONS
from rlboard.spec.sweep import Dimension, Space

_LEAST_ROLLOUTS = 8
_ALSO_FIXED_BY = {
    "net_arch": ("hidden_dim", "num_layers"),
    "target_sync_updates": ("target_update_interval",),
}
_SET_BY_INITIAL_WEIGHTS = ("net_arch", "hidden_dim", "log_std_init", "normalize_observations")


def _is_fixed(name: str, base: RunSpec) -> bool:
    """Whether the user has set the parameter: in `params`, in the schedule, or through initial weights."""
    given = {*base.params, *(name for stage in base.schedule for name in stage.params)}
    if base.init_from and name in _SET_BY_INITIAL_WEIGHTS:
        return True
    return not given.isdisjoint((name, *_ALSO_FIXED_BY.get(name, ())))


def default_space(
    base: RunSpec, config: RunConfig, facts: EnvFacts, is_accepted: Callable[[Point], bool]
) -> Space:
    """The algorithm's default space, without what the base fixes, and what has no effect or is refused.

    `config` is the base as it was resolved.
    """
    declared = find_algorithm(config.algorithm).search_space_for(config.model)
    if not declared:
        raise InvalidInput("space", f"is required, since {config.algorithm} declares no default space")

    def fits(name: str, value: Any) -> bool:
        # A run of only a few rollouts would hardly be trained.
        if name == "n_steps" and value * config.params["n_envs"] * _LEAST_ROLLOUTS > config.steps:
            return False
        return is_accepted({name: value})

    space = {}
    for name, dimension in declared.items():
        if _is_fixed(name, base) or (name in FOR_CONTINUOUS_ACTIONS and facts.action_space["type"] != "box"):
            continue
        if dimension.bounds and all(fits(name, end) for end in dimension.bounds):
            space[name] = dimension
        elif len(choice := [value for value in dimension.choice or () if fits(name, value)]) > 1:
            space[name] = Dimension(choice=choice)
    if not space:
        cause = f"is required, since base fixes all of {config.algorithm}'s default space"
        raise InvalidInput("space", f"{cause} ({', '.join(declared)})")
    return space
