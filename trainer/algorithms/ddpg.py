"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

import math
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.params import DdpgParams
from rlboard.trainer.algorithms.off_policy import Batch, ContinuousOffPolicy, bellman_target
from rlboard.trainer.algorithms.optimise import adam, descend, scheduled
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.critics import Critics, target_of, trail

P = TypeVar("P", bound=DdpgParams)

# The Ornstein-Uhlenbeck process, with the constants that the Zoo's values of noise_std were tuned for.
_PULL, _TIME_STEP = 0.15, 0.01


class Ddpg(ContinuousOffPolicy[P]):
    squashed = True
    n_critics = 1
    STATE_FIELDS: tuple[str, ...] = (*ContinuousOffPolicy.STATE_FIELDS, "_drift")

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        self.actor = task.network(params).to(task.device)
        pair = task.coder.inputs + task.coder.outputs
        self.critic = Critics(self.n_critics, pair, params.net_arch, params.activation).to(task.device)
        self.actor_target, self.critic_target = target_of(self.actor), target_of(self.critic)
        self.networks = {
            "actor": self.actor,
            "critic": self.critic,
            "actor_target": self.actor_target,
            "critic_target": self.critic_target,
        }
        self._weights = {name: list(network.parameters()) for name, network in self.networks.items()}
        self.optimizers = [adam(self._weights[name], params.learning_rate) for name in ("actor", "critic")]
        self._drift = np.zeros((task.rows, task.coder.outputs))

    def exploration_noise(self, step: int) -> NDArray[np.float64]:
        """Valid until the next call."""
        std = scheduled(self.params.noise_std, self.params.noise_std_schedule, step / self.task.steps)
        noise = self.random.standard_normal(out=self._draws)
        noise *= std
        if self.params.noise_type == "normal":
            return noise
        noise *= math.sqrt(_TIME_STEP)
        self._drift *= 1 - _PULL * _TIME_STEP
        self._drift += noise
        return self._drift

    def explore(self, observations: Tensor, step: int) -> NDArray[np.float32]:
        noise = self.exploration_noise(step)
        return np.asarray(self.actor(observations).tanh().numpy(force=True) + noise, np.float32).clip(-1, 1)

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        self._drift[outcome.ended] = 0
        return super().learn(outcome, step)

    def update(self, batch: Batch) -> dict[str, float]:
        with torch.no_grad():
            next_action = self.actor_target(batch.next_observation).tanh()
            next_value = self.critic_target(batch.next_observation, next_action)[0]
        return self.update_critic(batch, next_value) | self.update_actor_and_targets(batch)

    def update_critic(self, batch: Batch, next_value: Tensor) -> dict[str, float]:
        q = self.critic(batch.observation, batch.action)
        target = bellman_target(batch.reward, batch.terminated, next_value, self.params.gamma)
        loss = (q - target).square().mean(dim=1).sum()
        value = descend(loss, self.optimizers[1], self._weights["critic"], self.params.max_grad_norm)
        return {"loss": value, "mean_q": q.mean().item()}

    def update_actor_and_targets(self, batch: Batch) -> dict[str, float]:
        """The actor climbs the first critic."""
        loss = -self.critic(batch.observation, self.actor(batch.observation).tanh(), count=1).mean()
        value = descend(loss, self.optimizers[0], self._weights["actor"], self.params.max_grad_norm)
        for name in ("actor", "critic"):
            trail(self._weights[f"{name}_target"], self._weights[name], self.params.tau)
        return {"policy_loss": value}
