"""The loop that DQN, DDPG, TD3 and SAC share: store each step, and train from replay when that is due."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from rlboard.spec.params import OffPolicyParams
from rlboard.trainer.algorithms.optimizers import scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Metrics, Task, mean_metrics
from rlboard.trainer.algorithms.update_schedule import EpisodeRounds, updates_due
from rlboard.trainer.buffers.hindsight import Hindsight
from rlboard.trainer.buffers.replay import Replay, ReplayBuffer
from rlboard.trainer.buffers.sampling import BatchSampler
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RunningMoments

P = TypeVar("P", bound=OffPolicyParams)


def bellman_target(reward: Tensor, terminated: Tensor, next_value: Tensor, gamma: float | Tensor) -> Tensor:
    """r + gamma V(s'). A time limit is not an ending, so only `terminated` stops the bootstrap."""
    return reward + gamma * next_value.masked_fill(terminated.bool(), 0)


def replay_capacity(params: OffPolicyParams, task: Task) -> int:
    """`buffer_size`, or less if the run could never fill it."""
    transitions = (task.steps + params.n_envs) * task.rows // params.n_envs
    return min(params.buffer_size, max(transitions, params.batch_size))


class OffPolicy(ABC, Generic[P]):
    """An algorithm with a replay buffer. A subclass acts, stores a step, and takes one gradient step."""

    LATER_FIELDS: tuple[str, ...] = ("sampler", "episode_rounds")
    replay: Replay
    optimizers: list[Optimizer]

    def __init__(self, params: P, task: Task) -> None:
        self.params, self.task = params, task
        self.random = np.random.default_rng(task.seed)
        self.discount = np.full(params.batch_size, params.gamma, np.float32)
        """What the next value of each row of the batch is multiplied by. The array stays in place."""
        self.sampler: BatchSampler | None = None
        """What draws the batches, unless they are the stored transitions as they are."""
        self.observation_moments: RunningMoments | None = None
        self.episode_rounds = EpisodeRounds(params) if params.train_freq_unit == "episode" else None

    def set_up_sampler(self, replay: ReplayBuffer) -> None:
        """Makes the `sampler`, if one of the parameters needs it."""
        params, task = self.params, self.task
        if params.n_steps > 1 or params.use_her or params.normalize_observations or params.normalize_rewards:
            hindsight = Hindsight(params, replay, task.rows, task.goals) if task.goals else None
            self.sampler = BatchSampler(params, replay, task.rows, task.seed + 1, self.discount, hindsight)
            self.observation_moments = self.sampler.observation_moments

    @property
    def watches_steps(self) -> bool:
        """Whether `learn` does more with a step than store it, so that no fused loop can stand in for it."""
        return bool(self.episode_rounds or (self.sampler and self.sampler.keeps_statistics))

    def network_input(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        """The observations as the networks read them. The buffer keeps them raw."""
        moments = self.observation_moments
        return moments.standardise(observations) if moments else observations

    @abstractmethod
    def store(self, outcome: Outcome) -> None:
        """Adds one step to the replay buffer."""

    @abstractmethod
    def train_step(self, step: int) -> Metrics:
        """Samples one batch, and updates the networks from it."""

    def learn(self, outcome: Outcome, step: int) -> Metrics:
        self.store(outcome)
        if self.sampler:
            self.sampler.observe(outcome)
        if self.episode_rounds:
            return self.train_round(step, self.episode_rounds.count_step(outcome.ended.item(), step))
        return self.train_if_due(step)

    def learning_rate(self, step: Any) -> float:
        """The rate of the updates that are made once the count has reached `step`."""
        params = self.params
        progress = (step - params.n_envs) / self.task.steps
        return scheduled(params.learning_rate, params.learning_rate_schedule, progress)

    def train_if_due(self, step: int) -> Metrics:
        gradient_steps = int(updates_due(self.params, step))
        return self.train_round(step, gradient_steps) if gradient_steps else {}

    def train_round(self, step: int, gradient_steps: int) -> Metrics:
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
