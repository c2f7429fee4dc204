"""The actor and critic of PPO and A2C, for a network that reads one observation vector at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from rlboard.spec.params import OnPolicyParams
from rlboard.trainer.algorithms.optimizers import minimize
from rlboard.trainer.algorithms.protocol import Masks, Metrics, Task
from rlboard.trainer.buffers.rollout import RolloutBuffer, generalised_advantages
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.distributions.base import Distribution, make_distribution
from rlboard.trainer.distributions.sde_gaussian import SdeGaussian
from rlboard.trainer.envs.normalize import RewardScaler, RunningMoments
from rlboard.trainer.networks.latent import with_latent
from rlboard.trainer.networks.mlp import Mlp

Indices = NDArray[np.int64]


class RolloutSamples(NamedTuple):
    """A finished rollout, with its steps and rows flattened into one axis."""

    observation: Tensor
    action: Tensor
    old_log_prob: Tensor
    advantage: Tensor
    returns: Tensor
    """The critic's targets: advantages plus the old values."""
    old_value: Tensor
    mask: Tensor | None = None


class EvaluatedActions(NamedTuple):
    """What a loss reads: the present networks' view of a minibatch, and what the rollout recorded."""

    log_prob: Tensor
    entropy: Tensor
    value: Tensor
    old_log_prob: Tensor
    advantage: Tensor
    returns: Tensor
    old_value: Tensor | None = None


Loss = Callable[[EvaluatedActions], dict[str, Tensor]]
"""Returns metrics by name, of which `loss` is the one to minimise."""


def exceeds_kl(metrics: Metrics, max_kl: float) -> bool:
    """Whether the policy has moved so far from the rollout's that a minibatch should not be trained on."""
    return metrics.get("approx_kl", 0.0) > max_kl


class ActorCritic:
    """The counterpart of Stable-Baselines3's `ActorCriticPolicy`, together with its rollout buffer.

    The critic reads the actor's features, and by default has the hidden layers of the actor's head. An MLP's
    features are the observation itself, so there the two share no weights.
    """

    STATE_FIELDS: tuple[str, ...] = ("random", "optimizer", "rollout", "present", "reward_scaler")
    samples: RolloutSamples
    whole_rollout: Indices
    """The batch that holds every step of the finished rollout, but for those of absent players."""

    def __init__(
        self,
        actor: Any,
        params: OnPolicyParams,
        task: Task,
        make_optimizer: Callable[[list[Tensor]], Optimizer],
    ) -> None:
        self.actor, self.params, self.task = actor, params, task
        self.random = np.random.default_rng(task.seed)
        n_features, *hidden, _ = actor.head.sizes
        if params.critic_net_arch is not None:
            hidden = params.critic_net_arch
        self.critic = Mlp(n_features, hidden, 1, params.activation)
        if params.ortho_init:
            # A small last layer starts the policy close to uniform.
            actor.head.initialise_orthogonal(output_gain=0.01)
            self.critic.initialise_orthogonal(output_gain=1.0)
        self.distribution = self._use_sde() if params.use_sde else self._plain_distribution()
        self.networks: dict[str, nn.Module] = {
            "actor": actor,
            "critic": self.critic,
            "distribution": self.distribution,
        }
        self.optimizer = make_optimizer(list(nn.ModuleDict(self.networks).to(task.device).parameters()))

        self.rollout = self.make_rollout((min(params.n_steps, task.steps), task.rows))
        if task.masked:
            self.rollout.keep_masks(task.coder.mask_size)
        self.present = np.ones(task.rows, np.bool_)
        """The rows whose players took part in the last step. Only they count in the running statistics."""
        self.observation_moments = None
        if params.normalize_observations:
            self.observation_moments = RunningMoments((task.coder.inputs,))
        self.reward_scaler = RewardScaler(task.rows, params.gamma) if params.normalize_rewards else None
        self.setup()

    def _plain_distribution(self) -> Distribution:
        return make_distribution(self.task.coder.action_space, self.params.log_std_init)

    def _use_sde(self) -> Distribution:
        """Makes the actor give its last hidden layer too, and checkpoints hold the noise matrices."""
        task, params = self.task, self.params
        distribution = SdeGaussian(task.coder.action_space, self.actor.head.sizes[-2], task.rows, params)
        self.actor, self.noise_matrices = with_latent(self.actor), distribution.matrices
        self.STATE_FIELDS = (*self.STATE_FIELDS, "noise_matrices")
        return distribution

    @property
    def sde_period(self) -> int:
        """Steps between draws of gSDE's noise matrices. Each rollout starts with new ones."""
        return self.params.sde_sample_freq if self.params.sde_sample_freq > 0 else self.params.n_steps

    def make_rollout(self, shape: tuple[int, int]) -> RolloutBuffer[Any]:
        return RolloutBuffer(allocate_outcome(shape, self.task.coder.inputs, self.task.coder.action_shape))

    def setup(self) -> None:
        """Where a subclass makes what else it needs."""

    # Collecting a rollout.

    def act(self, observations: NDArray[np.float32], masks: Masks | None = None) -> NDArray[Any]:
        """Samples an action for each row, among those that its mask allows."""
        if moments := self.observation_moments:
            moments.update(observations[self.present])
            observations = moments.standardise(observations)
        outputs = self.actor_outputs(observations)
        if masks is not None:
            self.rollout.add_masks(masks)
            outputs = self.distribution.mask_array(outputs, masks)
        if self.params.use_sde and self.rollout.steps % self.sde_period == 0:
            self.noise_matrices.resample(self.random)
        return self.distribution.sample(outputs, self.random)

    @torch.no_grad()
    def actor_outputs(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        outputs: Tensor = self.actor(self.task.tensor(observations))
        return outputs.numpy(force=True)

    def store(self, outcome: Outcome, ends_rollout: bool) -> None:
        """Adds one step to the rollout."""
        self.rollout.add(self.normalize(outcome))

    def drop_rollout(self) -> None:
        """Ends the rollout without training on it."""
        self.rollout.drain()

    def normalize(self, outcome: Outcome) -> Outcome:
        """Applies `normalize_observations` and `normalize_rewards`, as `VecNormalize` would."""
        self.present[:] = outcome.present
        if moments := self.observation_moments:
            outcome = outcome._replace(
                observation=moments.standardise(outcome.observation),
                next_observation=moments.standardise(outcome.next_observation),
            )
        if self.reward_scaler:
            reward = self.reward_scaler.scale(outcome.reward, outcome.ended, outcome.present)
            outcome = outcome._replace(reward=reward)
        return outcome

    # Preparing it for training.

    @torch.no_grad()
    def compute_advantages(self) -> None:
        """Ends the rollout. The networks are still those that acted, so one pass gives the old values."""
        rollout = self.rollout.drain()
        features, next_features = self.rollout_features(rollout)
        value = self.critic(features).numpy(force=True).reshape(rollout.reward.shape)
        next_value = self.critic(next_features).numpy(force=True).reshape(rollout.reward.shape)
        self.set_samples(rollout, self.actor.head(features), value, next_value)

    def rollout_features(self, rollout: Outcome) -> tuple[Tensor, Tensor]:
        """The actor's features of every observation, and of every next observation."""
        return (
            self.actor.features(self.flatten(rollout.observation)),
            self.actor.features(self.flatten(rollout.next_observation)),
        )

    def set_samples(
        self, rollout: Any, outputs: Tensor, value: NDArray[np.float32], next_value: NDArray[np.float32]
    ) -> None:
        params = self.params
        advantage = generalised_advantages(rollout, value, next_value, params.gamma, params.gae_lambda)
        action = self.flatten(rollout.action)
        mask = None
        if self.rollout.masks is not None:
            mask = self.flatten(self.rollout.masks[: len(value)])
            outputs = self.distribution.mask(outputs, mask)
        old_log_prob, _ = self.distribution.log_prob_and_entropy(outputs, action)
        self.samples = RolloutSamples(
            self.flatten(rollout.observation),
            action,
            old_log_prob,
            self.flatten(advantage),
            self.flatten(advantage + value),
            self.flatten(value.copy()),
            mask,
        )
        self.whole_rollout = np.flatnonzero(rollout.present)

    def flatten(self, column: NDArray[Any]) -> Tensor:
        return self.task.tensor(column).flatten(0, 1)

    # Training on it.

    def minibatches(self, batch_size: int) -> list[Indices]:
        """One epoch: every step once, in a new random order."""
        shuffled = self.random.permutation(self.whole_rollout)
        return [shuffled[start : start + batch_size] for start in range(0, len(shuffled), batch_size)]

    def update(self, batch: Indices, loss: Loss, max_kl: float = math.inf) -> Metrics:
        """Takes one gradient step on a batch's loss unless it `exceeds_kl`, and returns its metrics."""
        indices, features = self.batch_features(batch)
        evaluated, _ = self.evaluate_actions(indices, features, self.advantages(indices))
        terms = loss(evaluated)
        metrics = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        if not exceeds_kl(metrics, max_kl):
            minimize(terms["loss"], self.optimizer, self.params.max_grad_norm)
        return metrics

    def batch_features(self, batch: Indices) -> tuple[Tensor, Tensor]:
        """The indices of a batch's steps in `samples`, and the actor's features of those steps."""
        indices = self.task.tensor(batch)
        return indices, self.actor.features(self.samples.observation[indices])

    def advantages(self, indices: Tensor) -> Tensor:
        advantage = self.samples.advantage[indices]
        if self.params.normalize_advantage and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        return advantage

    def masked(self, outputs: Tensor, indices: Tensor) -> Tensor:
        """The actor's outputs for those steps, under the masks that their actions were chosen with."""
        mask = self.samples.mask
        return outputs if mask is None else self.distribution.mask(outputs, mask[indices])

    def evaluate_actions(
        self, indices: Tensor, features: Tensor, advantage: Tensor
    ) -> tuple[EvaluatedActions, Tensor]:
        """What the loss needs for those steps, and the actor's outputs."""
        samples = self.samples
        outputs = self.masked(self.actor.head(features), indices)
        log_prob, entropy = self.distribution.log_prob_and_entropy(outputs, samples.action[indices])
        value = self.critic(features).squeeze(-1)
        recorded = (
            samples.old_log_prob[indices],
            advantage,
            samples.returns[indices],
            samples.old_value[indices],
        )
        return EvaluatedActions(log_prob, entropy, value, *recorded), outputs
