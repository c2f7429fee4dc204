"""Soft actor-critic, with a trained temperature (Haarnoja et al. 2018, "Algorithms and applications").

`Sac.update` is the gradient step of the paper's algorithm 1. `off_policy.py` decides when to take one.
The temperature, alpha, is called `ent_coef`, as in Stable-Baselines3.
"""

import math
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import SacParams
from rlboard.trainer.algorithms.continuous import ContinuousOffPolicy, ReplaySamples
from rlboard.trainer.algorithms.optimizers import adam, minimize
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.distributions.gaussian import squashed_gaussian
from rlboard.trainer.distributions.squashed_sde import SquashedSde
from rlboard.trainer.distributions.state_dependent import ExplorationMatrices
from rlboard.trainer.networks.base import FeedforwardNetwork
from rlboard.trainer.networks.critics import target_of
from rlboard.trainer.networks.mlp import Mlp

P = TypeVar("P", bound=SacParams)


class Temperature(nn.Module):
    """The logarithm of alpha, as a module so that it is saved with the networks."""

    def __init__(self, initial: float) -> None:
        super().__init__()
        self.log_ent_coef = nn.Parameter(torch.tensor(math.log(initial)))


class Sac(ContinuousOffPolicy[P]):
    """A squashed Gaussian actor and its critics, trained on the return plus the policy's entropy.

    With `use_sde` the actor gives only means, and the noise comes from `sde`.
    """

    sde: SquashedSde | None = None

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        action_dim = task.coder.outputs
        self.actor = task.network(params, outputs=action_dim if params.use_sde else 2 * action_dim).to(
            task.device
        )
        self.critic = self.make_critics()
        self.critic_target = target_of(self.critic)
        self.networks = {"actor": self.actor, "critic": self.critic, "critic_target": self.critic_target}
        # The reparameterisation trick's noise, for a batch's observations and for its next observations.
        self.noise, self.next_noise = np.zeros((2, params.batch_size, action_dim), np.float32)
        actor_parameters = list(self.actor.parameters())
        if params.use_sde:
            actor_parameters += self._add_sde().parameters()
        self.actor_optimizer = adam(actor_parameters, params.learning_rate)
        self.critic_optimizer = adam(self.critic.parameters(), params.learning_rate)
        self.optimizers = [self.actor_optimizer, self.critic_optimizer]

        if params.ent_coef == "auto":
            self.temperature = Temperature(params.ent_coef_init).to(task.device)
            self.networks["temperature"] = self.temperature
            self.temperature_optimizer = adam(self.temperature.parameters(), params.learning_rate)
            self.optimizers.append(self.temperature_optimizer)
        self.target_entropy = -action_dim if params.target_entropy == "auto" else params.target_entropy
        self._updates_before_round = 0

    def _add_sde(self) -> SquashedSde:
        params, n_features = self.params, self.actor.head.sizes[-2]
        options = (params.log_std_init, params.use_expln, params.clip_mean)
        sde = SquashedSde(n_features, self.task.coder.outputs, *options).to(self.task.device)
        self.sde = self.networks["distribution"] = sde
        self.exploration = ExplorationMatrices(sde, self.task.rows)
        self.STATE_FIELDS = (*self.STATE_FIELDS, "exploration")
        # One matrix serves a whole update, as in Stable-Baselines3.
        self.noise = self.next_noise = np.zeros(sde.shape, np.float32)
        return sde

    @property
    def random_steps(self) -> int:
        return 0 if self.params.use_sde_at_warmup else self.params.learning_starts

    def mean_and_latent(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """For gSDE: the actor's outputs, and its last hidden layer."""
        actor = cast(Mlp | FeedforwardNetwork, self.actor)
        latent = actor.head.latent(actor.features(observation))
        return actor.head.from_latent(latent), latent

    def sample_action(self, observation: Tensor, noise: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
        """An action of the policy, and its log probability."""
        if self.sde:
            return self.sde.sample(*self.mean_and_latent(observation), self.task.tensor(noise))
        return squashed_gaussian(self.actor(observation), self.task.tensor(noise))

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        if self.sde and self._is_new_noise_due(step):
            self.exploration.resample(self.random)
        return super().act(observations, step)

    def _is_new_noise_due(self, step: int) -> bool:
        """At the start of each round of `train_freq`, and every `sde_sample_freq` steps within it."""
        params = self.params
        taken = (
            self.episode_rounds.steps if self.episode_rounds else step // params.n_envs % params.train_freq
        )
        return taken == 0 or (params.sde_sample_freq > 0 and taken % params.sde_sample_freq == 0)

    def explore_with_sde(self, mean: NDArray[np.float32], latent: NDArray[np.float32]) -> None:
        assert self.sde
        limit = self.sde.mean_limit
        np.tanh(mean.clip(-limit, limit) + self.exploration.noise(latent), out=self.actions)

    @torch.no_grad()
    def explore(self, observations: NDArray[np.float32], step: int) -> None:
        if self.sde:
            mean, latent = self.mean_and_latent(self.task.tensor(observations))
            self.explore_with_sde(mean.numpy(force=True), latent.numpy(force=True))
            return
        noise = self.random.standard_normal(self.actions.shape, np.float32)
        action, _ = self.sample_action(self.task.tensor(observations), noise)
        self.actions[:] = action.numpy(force=True)

    def ent_coef(self) -> float:
        if self.params.ent_coef == "auto":
            return float(np.exp(self.temperature.log_ent_coef.numpy(force=True)))
        return self.params.ent_coef

    def value_for_targets(self, q_values: Tensor) -> Tensor:
        """What the critics' values of an action come to in a target: the lowest of them."""
        return q_values.amin(dim=0)

    def value_for_actor(self, q_values: Tensor) -> Tensor:
        """What they come to in the actor's loss."""
        return q_values.amin(dim=0)

    def critic_loss(self, q_values: Tensor, target: Tensor) -> Tensor:
        return 0.5 * super().critic_loss(q_values, target)

    def train(self, step: int, gradient_steps: int) -> Metrics:
        self._updates_before_round = self.updates
        return super().train(step, gradient_steps)

    def update(self, batch: ReplaySamples) -> Metrics:
        self.random.standard_normal(dtype=np.float32, out=self.noise)
        if not self.sde:
            self.random.standard_normal(dtype=np.float32, out=self.next_noise)
        ent_coef = self.ent_coef()
        metrics = self.update_critics(batch, ent_coef)
        policy_loss, entropy = self.update_actor(batch, ent_coef)
        if self.params.ent_coef == "auto":
            self.update_temperature(entropy)
        if (self.updates - self._updates_before_round - 1) % self.params.target_update_interval == 0:
            self.update_target("critic")
        return metrics | {"policy_loss": policy_loss, "entropy": entropy, "ent_coef": ent_coef}

    def update_critics(self, batch: ReplaySamples, ent_coef: float) -> Metrics:
        """Minimises the soft Bellman residual, J_Q."""
        with torch.no_grad():
            next_action, next_log_prob = self.sample_action(batch.next_observation, self.next_noise)
            next_q_values = self.critic_target(batch.next_observation, next_action)
            next_value = self.value_for_targets(next_q_values) - ent_coef * next_log_prob
        return self.fit_critics(batch, next_value)

    def update_actor(self, batch: ReplaySamples, ent_coef: float) -> tuple[float, float]:
        """Minimises J_pi, which is alpha log pi(a | s) less Q(s, a). Returns it, and the policy's entropy."""
        action, log_prob = self.sample_action(batch.observation, self.noise)
        value = self.value_for_actor(self.critic(batch.observation, action))
        loss = -(value - ent_coef * log_prob).mean()
        return minimize(loss, self.actor_optimizer, self.params.max_grad_norm), -log_prob.mean().item()

    def update_temperature(self, entropy: float) -> None:
        """Minimises J(alpha), which raises alpha while the entropy is under its target."""
        loss = self.temperature.log_ent_coef * (entropy - self.target_entropy)
        minimize(loss, self.temperature_optimizer, self.params.max_grad_norm)
