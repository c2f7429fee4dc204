"""Soft actor-critic, with a trained temperature (Haarnoja et al. 2018)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import SacParams
from rlboard.trainer.algorithms.off_policy import Batch, ContinuousOffPolicy, bellman_target
from rlboard.trainer.algorithms.optimise import adam, descend
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.networks.critics import Critics, target_of, trail
from rlboard.trainer.networks.distributions import squashed_gaussian


def soft_value(q_values: Tensor, log_prob: Tensor, ent_coef: float) -> Tensor:
    """The lower of the critics' values, plus a bonus for an unlikely action."""
    return q_values.amin(dim=0) - ent_coef * log_prob


def temperature_loss(log_ent_coef: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """Raises the temperature while the entropy is under its target, and lowers it above."""
    return -log_ent_coef * (log_prob.detach() + target_entropy).mean()


class Temperature(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_ent_coef = nn.Parameter(torch.zeros(()))


class Sac(ContinuousOffPolicy[SacParams]):
    squashed = True

    def __init__(self, params: SacParams, task: Task) -> None:
        super().__init__(params, task)
        inputs, actions = task.coder.inputs, task.coder.outputs
        self.actor = task.network(params, outputs=2 * actions).to(task.device)
        self.critic = Critics(2, inputs + actions, params.net_arch, params.activation).to(task.device)
        self.critic_target, self.temperature = target_of(self.critic), Temperature().to(task.device)
        trained: dict[str, nn.Module] = {"actor": self.actor, "critic": self.critic}
        if params.ent_coef == "auto":
            trained["temperature"] = self.temperature
        self.networks = trained | {"critic_target": self.critic_target}
        self._weights = {name: list(network.parameters()) for name, network in self.networks.items()}
        self._optimizers = {name: adam(self._weights[name], params.learning_rate) for name in trained}
        self.optimizers = list(self._optimizers.values())
        self.target_entropy = -actions if params.target_entropy == "auto" else params.target_entropy

    def _sample(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_gaussian(self.actor(observations), self.noise(len(observations)))

    def _descend(self, name: str, loss: Tensor) -> float:
        return descend(loss, self._optimizers[name], self._weights[name], self.params.max_grad_norm)

    def explore(self, observations: Tensor, step: int) -> NDArray[np.float32]:
        return self._sample(observations)[0].numpy(force=True)

    def update(self, batch: Batch) -> dict[str, float]:
        params, log_ent_coef = self.params, self.temperature.log_ent_coef
        action, log_prob = self._sample(batch.observation)
        if params.ent_coef == "auto":
            ent_coef = log_ent_coef.exp().item()
            self._descend("temperature", temperature_loss(log_ent_coef, log_prob, self.target_entropy))
        else:
            ent_coef = params.ent_coef

        with torch.no_grad():
            next_action, next_log_prob = self._sample(batch.next_observation)
            next_q = self.critic_target(batch.next_observation, next_action)
            next_value = soft_value(next_q, next_log_prob, ent_coef)
            target = bellman_target(batch.reward, batch.terminated, next_value, params.gamma)
        q = self.critic(batch.observation, batch.action)
        loss = self._descend("critic", 0.5 * (q - target).square().mean(dim=1).sum())

        value = soft_value(self.critic(batch.observation, action), log_prob, ent_coef)
        policy_loss = self._descend("actor", -value.mean())
        trail(self._weights["critic_target"], self._weights["critic"], params.tau)
        return {
            "loss": loss,
            "policy_loss": policy_loss,
            "mean_q": q.mean().item(),
            "entropy": -log_prob.mean().item(),
            "ent_coef": ent_coef,
        }
