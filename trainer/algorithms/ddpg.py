"""Deep deterministic policy gradient (Lillicrap et al. 2016). `Ddpg.update` follows its algorithm 1."""

import math
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.params import DdpgParams
from rlboard.trainer.algorithms.continuous import ContinuousOffPolicy, ReplaySamples
from rlboard.trainer.algorithms.optimizers import adam, minimize, scheduled
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.critics import target_of

P = TypeVar("P", bound=DdpgParams)

# The Ornstein-Uhlenbeck process, with the constants that the Zoo's values of noise_std were tuned for.
OU_THETA, OU_DT = 0.15, 0.01


class Ddpg(ContinuousOffPolicy[P]):
    """A deterministic actor that explores with added noise, and is trained to maximise the critic."""

    STATE_FIELDS = (*ContinuousOffPolicy.STATE_FIELDS, "ou_noise")

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        self.actor = task.network(params).to(task.device)
        self.critic = self.make_critics()
        self.actor_target, self.critic_target = target_of(self.actor), target_of(self.critic)
        self.networks = {
            "actor": self.actor,
            "critic": self.critic,
            "actor_target": self.actor_target,
            "critic_target": self.critic_target,
        }
        self.actor_optimizer = adam(self.actor.parameters(), params.learning_rate)
        self.critic_optimizer = adam(self.critic.parameters(), params.learning_rate)
        self.optimizers = [self.actor_optimizer, self.critic_optimizer]
        self.ou_noise = np.zeros(self.actions.shape)

    def noise_std(self, step: Any) -> float:
        """For a step, or for each of an array of them."""
        return scheduled(self.params.noise_std, self.params.noise_std_schedule, step / self.task.steps)

    def action_noise(self, step: int) -> NDArray[np.float64]:
        noise = self.noise_std(step) * self.random.standard_normal(self.actions.shape)
        if self.params.noise_type == "normal":
            return noise
        self.ou_noise *= 1 - OU_THETA * OU_DT
        self.ou_noise += noise * math.sqrt(OU_DT)
        return self.ou_noise

    @torch.no_grad()
    def explore(self, observations: NDArray[np.float32], step: int) -> None:
        action = self.actor(self.task.tensor(observations)).tanh().numpy(force=True)
        self.actions[:] = (action + self.action_noise(step)).clip(-1, 1)

    def learn(self, outcome: Outcome, step: int) -> Metrics:
        if self.params.noise_type != "normal":
            self.ou_noise[outcome.ended] = 0
        return super().learn(outcome, step)

    def update(self, batch: ReplaySamples) -> Metrics:
        metrics = self.update_critics(batch)
        metrics["policy_loss"] = self.update_actor(batch)
        self.update_target("actor")
        self.update_target("critic")
        return metrics

    def target_action(self, next_observation: Tensor) -> Tensor:
        action: Tensor = self.actor_target(next_observation).tanh()
        return action

    def update_critics(self, batch: ReplaySamples) -> Metrics:
        """Regresses on the target critic's value of the target action, or on the lowest of several."""
        with torch.no_grad():
            next_action = self.target_action(batch.next_observation)
            next_value = self.critic_target(batch.next_observation, next_action).amin(dim=0)
        return self.fit_critics(batch, next_value)

    def update_actor(self, batch: ReplaySamples) -> float:
        """The deterministic policy gradient, through the first critic. Returns the actor's loss."""
        action = self.actor(batch.observation).tanh()
        loss = -self.critic(batch.observation, action, count=1).mean()
        return minimize(loss, self.actor_optimizer, self.params.max_grad_norm)
