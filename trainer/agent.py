"""A run's algorithm on its device and backend, with the means to save and load it."""

from typing import Any

import msgspec
from gymnasium import spaces
from torch import Tensor

from rlboard.credentials import without_credentials
from rlboard.env_factory.goals import GoalRules, describe_wrong_reward
from rlboard.errors import RlboardError
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.params import Params
from rlboard.spec.run import RunConfig
from rlboard.spec.wrappers import as_plain, public_wrappers
from rlboard.trainer.algorithms.off_policy import OffPolicy
from rlboard.trainer.algorithms.protocol import Algorithm, Task, model_size
from rlboard.trainer.backends import build_algorithm, choose_device, find_compiled
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.checkpoints import capture, weights
from rlboard.trainer.checkpoints.weights import Metadata
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.envs.space_encoding import SpaceCoder
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.playing.policy import Policy
from rlboard.trainer.seeding import Stream, stream_seed


def params_of(config: RunConfig) -> Params:
    """The run's parameters, parsed by its algorithm's class."""
    return find_algorithm(config.algorithm).params_for(config.model).parse(config.params, within="params")


def _format_version(config: RunConfig, coder: SpaceCoder, params: Params) -> int:
    """The earliest version whose readers all play these weights correctly."""
    if params.activation not in ("relu", "tanh") or getattr(params, "use_sde", False):
        return weights.SDE_FORMAT_VERSION
    if config.wrappers:
        return weights.WRAPPED_FORMAT_VERSION
    if params.action_masks or isinstance(coder.action_space, spaces.MultiDiscrete | spaces.MultiBinary):
        return weights.MASKED_FORMAT_VERSION
    return weights.RESCALED_FORMAT_VERSION if coder.rescaled else weights.UNSCALED_FORMAT_VERSION


def _describe(config: RunConfig, params: Params, coder: SpaceCoder, algorithm: Algorithm) -> Metadata:
    """The metadata of the run's weights files, at step 0."""
    network = algorithm.networks[algorithm.acting_network]
    head = getattr(network, "head", None)
    if not isinstance(head, Mlp):
        raise RlboardError(f"{config.algorithm}'s acting network should be made by task.network(params)")
    return Metadata(
        format_version=_format_version(config, coder, params),
        **config.model_dump(include={"env", "algorithm", "model", "seed"}),
        env_kwargs=without_credentials(config.env_kwargs),
        wrappers=public_wrappers(as_plain(config.wrappers)),
        **coder.describe(),
        step=0,
        net_arch=params.net_arch,
        activation=params.activation,
        params=without_credentials(params.model_dump(mode="json")),
        acting_network=algorithm.acting_network,
        outputs=head.linears[-1].out_features,
        squashed=getattr(algorithm, "squashed", False),
        rescaled=coder.rescaled,
        masked=bool(params.action_masks),
        opponent=config.opponent or msgspec.UNSET,
    )


class Agent:
    """What Stable-Baselines3 calls the model, less its environments. `rows` is the size of a step's batch."""

    def __init__(
        self,
        config: RunConfig,
        coder: SpaceCoder,
        rows: int,
        turn_based: bool = False,
        goals: GoalRules | None = None,
    ) -> None:
        self.params = params = params_of(config)
        self.coder, self.turn_based, self.goals = coder, turn_based, goals
        multiplications = model_size(config.model, params, coder).multiplications
        self.device = choose_device("cpu" if config.backend == "numba" else config.device, multiplications)
        seed = stream_seed(config.seed, Stream.LEARNING)
        masked = bool(params.action_masks)
        task = Task(coder, config.steps, seed, self.device, rows, config.model, masked, turn_based, goals)
        compiled_class, self.warnings = find_compiled(config, params, task)
        self.backend = "numba" if compiled_class else "torch"
        self.algorithm: Algorithm
        self.outcome: Outcome | None = None
        """The arrays that each step must be written into, if the algorithm has its own."""
        if compiled_class:
            self.algorithm = compiled = compiled_class(params, task)
            self.outcome = compiled.outcome
        else:
            self.algorithm = build_algorithm(find_algorithm(config.algorithm), params, task)
        self._metadata = _describe(config, params, coder, self.algorithm)

    @property
    def _moments(self) -> RunningMoments | None:
        return getattr(self.algorithm, "observation_moments", None)

    def metadata(self, step: int) -> Metadata:
        return msgspec.structs.replace(self._metadata, step=step)

    def policy(self) -> Policy:
        """The policy for evaluation. It shares the live network."""
        networks = self.algorithm.networks
        log_std = getattr(networks.get("distribution"), "log_std", None)
        return Policy(self._metadata, networks[self.algorithm.acting_network], self._moments, log_std)

    def cut_episodes(self) -> None:
        """Tell the replay that the episodes under way will not go on, since new ones have begun."""
        if isinstance(self.algorithm, OffPolicy) and self.algorithm.sampler:
            self.algorithm.sampler.cut_episodes()

    def why_hindsight_misleads(self) -> str | None:
        """With HER: how `compute_reward` differs from the rewards of the steps since the last call."""
        sampler = self.algorithm.sampler if isinstance(self.algorithm, OffPolicy) else None
        wrong = sampler.hindsight.wrong_reward() if sampler and sampler.hindsight else None
        return describe_wrong_reward(*wrong) if wrong else None

    def weights(self) -> dict[str, Tensor]:
        """Copies of the tensors that a weights file holds."""
        return weights.gather(self.algorithm.networks, self._moments)

    def state(self) -> dict[str, Any]:
        """What resuming needs besides the weights: the optimisers, the buffers and the generators."""
        return {"algorithm": capture.capture(self.algorithm) if capture.has_state(self.algorithm) else None}

    def load_state(self, tensors: dict[str, Tensor], saved: dict[str, Any] | None) -> str | None:
        """Load the weights and, if possible, the optimiser and replay. Returns why those were skipped."""
        weights.restore(self.algorithm.networks, tensors)
        if self._moments:
            moments = capture.capture(weights.read_moments(tensors, self.coder.inputs))
            capture.restore(self._moments, moments, self.device)
        if saved is None:
            return None
        if saved["algorithm"] is None or not capture.has_state(self.algorithm):
            return "its algorithm has no STATE_FIELDS"
        capture.restore(self.algorithm, saved["algorithm"], self.device)
        return None
