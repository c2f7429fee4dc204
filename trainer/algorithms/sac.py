"""Soft actor-critic, with a trained temperature (Haarnoja et al. 2018, "Algorithms and applications").

`Sac.update` is the gradient step of the paper's algorithm 1. `off_policy.py` decides when to take one.
The temperature, alpha, is called `ent_coef`, as in Stable-Baselines3.
"""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import SacParams
from rlboard.trainer.algorithms.continuous import ContinuousOffPolicy, ReplaySamples
from rlboard.trainer.algorithms.optimizers import adam, minimize
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.distributions.gaussian import squashed_gaussian
from rlboard.trainer.networks.critics import target_of

P = TypeVar("P", bound=SacParams)


class Temperature(nn.Module):
    """The logarithm of alpha, as a module so that it is saved with the networks."""

    def __init__(self) -> None:
        super().__init__()
        self.log_ent_coef = nn.Parameter(torch.zeros(()))


class Sac(ContinuousOffPolicy[P]):
    """A squashed Gaussian actor and its critics, trained on the return plus the policy's entropy."""

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        action_dim = task.coder.outputs
        self.actor = task.network(params, outputs=2 * action_dim).to(task.device)
        self.critic = self.make_critics()
        self.critic_target = target_of(self.critic)
        self.networks = {"actor": self.actor, "critic": self.critic, "critic_target": self.critic_target}
        self.actor_optimizer = adam(self.actor.parameters(), params.learning_rate)
        self.critic_optimizer = adam(self.critic.parameters(), params.learning_rate)
        self.optimizers = [self.actor_optimizer, self.critic_optimizer]

        if params.ent_coef == "auto":
            self.temperature = self.networks["temperature"] = Temperature().to(task.device)
            self.temperature_optimizer = adam(self.temperature.parameters(), params.learning_rate)
            self.optimizers.append(self.temperature_optimizer)
        self.target_entropy = -action_dim if params.target_entropy == "auto" else params.target_entropy
        # The reparameterisation trick's noise, for a batch's observations and for its next observations.
        self.noise, self.next_noise = np.zeros((2, params.batch_size, action_dim), np.float32)

    def sample_action(self, observation: Tensor, noise: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
        """An action of the policy, and its log probability."""
        return squashed_gaussian(self.actor(observation), self.task.tensor(noise))

    @torch.no_grad()
    def explore(self, observations: NDArray[np.float32], step: int) -> None:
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

    def update(self, batch: ReplaySamples) -> Metrics:
        self.random.standard_normal(dtype=np.float32, out=self.noise)
        self.random.standard_normal(dtype=np.float32, out=self.next_noise)
        ent_coef = self.ent_coef()
        metrics = self.update_critics(batch, ent_coef)
        policy_loss, entropy = self.update_actor(batch, ent_coef)
        if self.params.ent_coef == "auto":
            self.update_temperature(entropy)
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
