"""The loop that DQN, DDPG, TD3 and SAC share: store each step, and train from replay when that is due."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
from torch import Tensor
from torch.optim import Optimizer

from rlboard.spec.params import OffPolicyParams
from rlboard.trainer.algorithms.optimizers import scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Metrics, Task, mean_metrics
from rlboard.trainer.buffers.replay import Replay
from rlboard.trainer.buffers.transitions import Outcome

P = TypeVar("P", bound=OffPolicyParams)


def bellman_target(reward: Tensor, terminated: Tensor, next_value: Tensor, gamma: float | Tensor) -> Tensor:
    """r + gamma V(s'). A time limit is not an ending, so only `terminated` stops the bootstrap."""
    return reward + gamma * next_value.masked_fill(terminated.bool(), 0)


def updates_due(params: OffPolicyParams, step: Any) -> Any:
    """The gradient steps to take now that the count has reached `step`. Fractions of `utd` carry over."""
    is_due = (step // params.n_envs % params.train_freq == 0) & (step >= params.learning_starts)
    if params.utd is None:
        return is_due * params.gradient_steps
    previous_step = step - params.n_envs * params.train_freq
    # The nudge keeps 0.1 * 30 from rounding down.
    return is_due * ((params.utd * step + 1e-6) // 1 - (params.utd * previous_step + 1e-6) // 1)


def replay_capacity(params: OffPolicyParams, task: Task) -> int:
    """`buffer_size`, or less if the run could never fill it."""
    transitions = (task.steps + params.n_envs) * task.rows // params.n_envs
    return min(params.buffer_size, max(transitions, params.batch_size))


class OffPolicy(ABC, Generic[P]):
    """An algorithm with a replay buffer. A subclass acts, stores a step, and takes one gradient step."""

    replay: Replay
    optimizers: list[Optimizer]

    def __init__(self, params: P, task: Task) -> None:
        self.params, self.task = params, task
        self.random = np.random.default_rng(task.seed)
        self.discount = np.full(params.batch_size, params.gamma, np.float32)
        """What the next value of each row of the batch is multiplied by. The array stays in place."""

    @abstractmethod
    def store(self, outcome: Outcome) -> None:
        """Adds one step to the replay buffer."""

    @abstractmethod
    def train_step(self, step: int) -> Metrics:
        """Samples one batch, and updates the networks from it."""

    def learn(self, outcome: Outcome, step: int) -> Metrics:
        self.store(outcome)
        return self.train_if_due(step)

    def learning_rate(self, step: Any) -> float:
        """The rate of the updates that are made once the count has reached `step`."""
        params = self.params
        progress = (step - params.n_envs) / self.task.steps
        return scheduled(params.learning_rate, params.learning_rate_schedule, progress)

    def train_if_due(self, step: int) -> Metrics:
        gradient_steps = int(updates_due(self.params, step))
        if not gradient_steps or len(self.replay) < self.params.batch_size:
            return {}

        learning_rate = self.learning_rate(step)
        for optimizer in self.optimizers:
            set_learning_rate(optimizer, learning_rate)
        metrics = self.train(step, gradient_steps)
        metrics["learning_rate"] = learning_rate
        return metrics

    def train(self, step: int, gradient_steps: int) -> Metrics:
        return mean_metrics([self.train_step(step) for _ in range(gradient_steps)])
