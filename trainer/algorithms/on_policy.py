"""What A2C and PPO share: an actor and a critic, rollouts, and advantages. Each adds only its update."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import OnPolicyParams
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.rollout import Rollout, generalised_advantages
from rlboard.trainer.buffers.sequences import RolloutCutter, Sequences
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RewardScaler, RunningMoments
from rlboard.trainer.networks.distributions import Categorical, Gaussian
from rlboard.trainer.networks.memory import MemoryNetwork, Stepper
from rlboard.trainer.networks.mlp import Mlp

P = TypeVar("P", bound=OnPolicyParams)

Batch = Tensor | Sequences
"""Places in the flattened rollout: any for an MLP, and whole sequences for a network with memory."""


class Samples(NamedTuple):
    observation: Tensor
    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class Judged(NamedTuple):
    """What the networks now say of a batch, beside what was recorded for it."""

    log_prob: Tensor
    entropy: Tensor
    value: Tensor
    old_log_prob: Tensor
    advantage: Tensor
    value_target: Tensor


class OnPolicy(ABC, Generic[P]):
    """With memory, the critic reads the actor's features, so that both train the one memory."""

    acting_network = "actor"
    STATE_FIELDS: tuple[str, ...] = (
        "random",
        "optimizer",
        "_rollout",
        "_stepper",
        "_cutter",
        "_present",
        "_reward_scaler",
    )
    optimizer: torch.optim.Optimizer

    def __init__(self, params: P, task: Task) -> None:
        self.params, self.task = params, task
        self.random = np.random.default_rng(task.seed)
        coder, settings = task.coder, params.model_dump()
        self.actor = task.network(params)
        self.critic = Mlp(settings.get("hidden_dim", coder.inputs), params.net_arch, 1, params.activation)
        head = self.actor.head if isinstance(self.actor, MemoryNetwork) else self.actor
        assert isinstance(head, Mlp)
        # A small last layer starts the policy close to uniform.
        head.initialise_orthogonal(output_gain=0.01)
        self.critic.initialise_orthogonal(output_gain=1.0)
        if coder.discrete:
            head.linears[-1].bias.data[0] += settings.get("first_action_bias", 0)
        self.distribution = Categorical() if coder.discrete else Gaussian(coder.outputs, params.log_std_init)
        self.networks: dict[str, nn.Module] = {
            "actor": self.actor,
            "critic": self.critic,
            "distribution": self.distribution,
        }
        self.parameters = list(nn.ModuleDict(self.networks).to(task.device).parameters())

        n_steps = min(params.n_steps, task.steps)
        self._rollout = Rollout(n_steps, task.rows, coder.inputs, () if coder.discrete else (coder.outputs,))
        self._stepper = Stepper(self.actor, task.rows)
        self._state_before = self._stepper.state
        self._cutter = RolloutCutter(task.rows, settings.get("sequence_length", 1))
        self.observation_moments = RunningMoments((coder.inputs,)) if params.normalize_observations else None
        self._present = np.ones(task.rows, np.bool_)
        self._reward_scaler = RewardScaler(task.rows, params.gamma) if params.normalize_rewards else None

    @abstractmethod
    def improve(self, samples: Samples, whole: Batch, progress: float) -> dict[str, float]:
        """Learns from one rollout. `progress` is the share of the run that came before it."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        if moments := self.observation_moments:
            moments.update(observations[self._present])
            observations = moments.standardise(observations)
        self._state_before = self._stepper.state
        outputs = self._stepper(self.task.tensor(observations))
        return self.distribution.sample(outputs.numpy(force=True), self.random)

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        self._present = outcome.present
        if moments := self.observation_moments:
            outcome = outcome._replace(
                observation=moments.standardise(outcome.observation),
                next_observation=moments.standardise(outcome.next_observation),
            )
        if self._reward_scaler:
            reward = self._reward_scaler.scale(outcome.reward, outcome.ended, outcome.present)
            outcome = outcome._replace(reward=reward)
        self._rollout.add(outcome)
        if self._state_before is not None:
            self._cutter.add(self._state_before, outcome)
            self._stepper.forget(outcome.ended)
        # The last rollout may be short: a run takes the steps that it was given, and learns from them all.
        if not self._rollout.full and step < self.task.steps:
            return {}
        rollout = self._rollout.drain()
        progress = (step - len(rollout.reward) * self.params.n_envs) / self.task.steps
        return self.improve(*self._prepare(rollout), progress)

    @torch.no_grad()
    def _prepare(self, rollout: Outcome) -> tuple[Samples, Batch]:
        """The networks have not changed since they acted, so one pass gives the old values and chances."""
        observation, action, following = (
            self.task.tensor(column).flatten(0, 1)
            for column in (rollout.observation, rollout.action, rollout.next_observation)
        )
        whole: Batch
        if isinstance(self.actor, MemoryNetwork):
            whole = self._cutter.drain()
            # Statistics move between steps, so a step's next observation is not quite what was acted on.
            inputs = observation[torch.cat([whole.places, whole.places[-1:]])]
            inputs[whole.lengths, torch.arange(len(whole.lengths))] = following[whole.places[-1]]
            remembered, mask = self.actor.memory(inputs, whole.state)[0], whole.mask
            features, following = remembered.new_zeros(2, len(action), remembered.shape[-1])
            features[whole.places[mask]], following[whole.places[mask]] = (
                remembered[:-1][mask],
                remembered[1:][mask],
            )
            outputs = self.actor.head(features)
        else:
            whole = self.task.tensor(np.flatnonzero(rollout.present))
            features, outputs = observation, self.actor(observation)
        value, next_value = (
            self.critic(each).numpy(force=True).reshape(rollout.reward.shape)
            for each in (features, following)
        )
        advantage = generalised_advantages(
            rollout, value, next_value, self.params.gamma, self.params.gae_lambda
        )
        log_prob, _ = self.distribution.log_prob_and_entropy(outputs, action)
        targets = (self.task.tensor(each).flatten() for each in (advantage, advantage + value))
        return Samples(observation, action, log_prob, *targets), whole

    def minibatches(self, whole: Batch, size: int) -> list[Batch]:
        """Every step once, in a new random order."""
        if not isinstance(whole, Sequences):
            return list(torch.split(whole[self.task.tensor(self.random.permutation(len(whole)))], size))
        order = self.task.tensor(self.random.permutation(len(whole.lengths)))
        parts = min(len(order), max(1, round(int(whole.lengths.sum()) / size)))
        return [whole.select(columns) for columns in order.tensor_split(parts)]

    def judge(self, samples: Samples, batch: Batch) -> Judged:
        if isinstance(batch, Sequences):
            assert isinstance(self.actor, MemoryNetwork)
            mask = batch.mask
            features = self.actor.memory(samples.observation[batch.places], batch.state)[0][mask]
            places, outputs = batch.places[mask], self.actor.head(features)
        else:
            features = samples.observation[batch]
            places, outputs = batch, self.actor(features)
        log_prob, entropy = self.distribution.log_prob_and_entropy(outputs, samples.action[places])
        advantage = samples.advantage[places]
        if self.params.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        value = self.critic(features).squeeze(-1)
        return Judged(
            log_prob, entropy, value, samples.log_prob[places], advantage, samples.value_target[places]
        )
