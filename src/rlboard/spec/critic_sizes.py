"""How large the Q-networks of DDPG, TD3, SAC and TQC are, where parameters set them apart from the actor."""

from itertools import pairwise
from typing import NamedTuple

from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.grids import grids_of
from rlboard.spec.models import MODELS
from rlboard.spec.params import ContinuousParams, TqcParams
from rlboard.spec.run import RunConfig
from rlboard.spec.spaces import flat_size

_SIZING = ("critic_net_arch", "n_critics", "n_quantiles")
# The errors, their weights, the losses and their gradients.
_FLOATS_FOR_A_PAIR = 4


class CriticSizes(NamedTuple):
    """The size of all of a run's critics together."""

    param: str = "net_arch"
    """The parameter to name if they have too many weights."""
    weights: int = 0
    update_floats: int = 0
    """What one update keeps: their layers' outputs, as many gradients, and TQC's pairs of quantiles."""


def _inputs(config: RunConfig, facts: EnvFacts) -> int:
    """A critic reads the action, and the observation with each grid turned into features."""
    inputs = (flat_size(facts.observation_space) or 0) + (flat_size(facts.action_space) or 0)
    if MODELS[config.model].takes_grids:
        for grid in grids_of(facts.observation_space, config.params["channels_axis"]):
            inputs += config.params["features_dim"] - (grid.stop - grid.start)
    return inputs


def critic_sizes(config: RunConfig, facts: EnvFacts) -> CriticSizes:
    """Nothing for critics that are like the actor, since the estimate of its size allows for those."""
    given = [name for name in _SIZING if name in config.params]
    if not given or config.algorithm not in ALGORITHMS:
        return CriticSizes()
    params = ALGORITHMS[config.algorithm].params_for(config.model).parse(config.params, within="params")
    if not isinstance(params, ContinuousParams):
        return CriticSizes()
    count, outputs = params.n_critics, params.n_quantiles if isinstance(params, TqcParams) else 1
    widths = [_inputs(config, facts), *params.critic_layers, outputs]
    weights = count * sum(before * after for before, after in pairwise(widths))
    pairs = (count * outputs) ** 2 if outputs > 1 else 0
    floats = params.batch_size * (2 * count * sum(widths) + _FLOATS_FOR_A_PAIR * pairs)
    return CriticSizes("net_arch" if given[0] == "n_quantiles" else given[0], weights, floats)
