"""The loop that PPO and A2C share: collect a rollout, estimate its advantages, and train on it."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from rlboard.spec.params import OnPolicyParams
from rlboard.trainer.algorithms.actor_critic.feedforward import ActorCritic
from rlboard.trainer.algorithms.actor_critic.images import ImageActorCritic
from rlboard.trainer.algorithms.actor_critic.recurrent import RecurrentActorCritic
from rlboard.trainer.algorithms.optimizers import scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Masks, Metrics, Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.base import ImageNetwork, MemoryNetwork, Network

P = TypeVar("P", bound=OnPolicyParams)


class OnPolicy(ABC, Generic[P]):
    """An on-policy algorithm. A subclass chooses the optimiser, and trains on each finished rollout."""

    acting_network = "actor"
    STATE_FIELDS = ("actor_critic",)

    def __init__(self, params: P, task: Task) -> None:
        self.params, self.task = params, task
        self.actor_critic = self.make_actor_critic(task.network(params))
        self.networks = self.actor_critic.networks
        self.observation_moments = self.actor_critic.observation_moments

    def make_actor_critic(self, actor: Network) -> ActorCritic:
        if isinstance(actor, MemoryNetwork):
            return RecurrentActorCritic(actor, self.params, self.task, self.make_optimizer)
        if isinstance(actor, ImageNetwork):
            return ImageActorCritic(actor, self.params, self.task, self.make_optimizer)
        return ActorCritic(actor, self.params, self.task, self.make_optimizer)

    @abstractmethod
    def make_optimizer(self, parameters: list[Tensor]) -> Optimizer: ...

    @abstractmethod
    def train(self, progress: float) -> Metrics:
        """Updates the networks from the rollout. `progress` is the share of the run that came before it."""

    def act(self, observations: NDArray[np.float32], step: int, masks: Masks | None = None) -> NDArray[Any]:
        return self.actor_critic.act(observations, masks)

    def learn(self, outcome: Outcome, step: int, next_masks: Masks | None = None) -> Metrics:
        ends_rollout = self.ends_rollout(self.actor_critic.rollout.steps + 1, step)
        self.actor_critic.store(outcome, ends_rollout)
        return self.finish_rollout(step) if ends_rollout else {}

    def ends_rollout(self, rollout_steps: int, step: int) -> bool:
        """The last rollout may be short: a run takes the steps it was given, and learns from them all."""
        return rollout_steps == self.actor_critic.rollout.n_steps or step >= self.task.steps

    def finish_rollout(self, step: int) -> Metrics:
        """Trains on the rollout that has ended at `step`."""
        actor_critic = self.actor_critic
        rollout_steps = actor_critic.rollout.steps
        if self.task.turn_based:
            if not actor_critic.rollout.stored.present[:rollout_steps].any():
                # No move has had its result yet, so there is nothing to learn from.
                actor_critic.drop_rollout()
                return {}
            actor_critic.rollout.close_gaps()

        params = self.params
        progress = (step - rollout_steps * params.n_envs) / self.task.steps
        learning_rate = scheduled(params.learning_rate, params.learning_rate_schedule, progress)
        set_learning_rate(actor_critic.optimizer, learning_rate)
        actor_critic.compute_advantages()
        return self.train(progress) | {"learning_rate": learning_rate}
