"""What the algorithms with replay share: when they update, and for continuous actions, how they gather."""

import statistics
from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import ContinuousParams, OffPolicyParams
from rlboard.trainer.algorithms.optimise import scheduled, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.replay import ReplayBuffer, sample_indices
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.envs.normalize import RunningMoments

P = TypeVar("P", bound=ContinuousParams)


def bellman_target(reward: Tensor, terminated: Tensor, next_value: Tensor, gamma: float) -> Tensor:
    """A time limit is not an ending, so only `terminated` stops the bootstrap."""
    return reward + gamma * next_value.masked_fill(terminated.bool(), 0)


def updates_due(params: OffPolicyParams, step: int) -> int:
    """After the step that brought the count to `step`. Fractions of an update are carried over."""
    if step // params.n_envs % params.train_freq or step < params.learning_starts:
        return 0
    if params.utd is None:
        return params.gradient_steps
    # The nudge keeps 0.1 * 30 from rounding down.
    so_far, before = (
        int(params.utd * each + 1e-6) for each in (step, step - params.n_envs * params.train_freq)
    )
    return so_far - before


def replay_capacity(params: OffPolicyParams, task: Task) -> int:
    """No more than the run can fill."""
    transitions = (task.steps + params.n_envs) * task.rows // params.n_envs
    return min(params.buffer_size, max(transitions, params.batch_size))


def learning_rate_at(params: OffPolicyParams, task: Task, step: int) -> float:
    return scheduled(params.learning_rate, params.learning_rate_schedule, (step - params.n_envs) / task.steps)


class Batch(NamedTuple):
    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor


class ContinuousOffPolicy(ABC, Generic[P]):
    """Networks and replay see actions from -1 to 1, which are stretched to the bounds on the way out."""

    acting_network = "actor"
    STATE_FIELDS: tuple[str, ...] = ("random", "replay", "updates", "optimizers")
    observation_moments: RunningMoments | None = None
    networks: dict[str, nn.Module]
    optimizers: list[torch.optim.Optimizer]

    def __init__(self, params: P, task: Task) -> None:
        self.params, self.task = params, task
        self.random = np.random.default_rng(task.seed)
        self.replay = ReplayBuffer(replay_capacity(params, task), (task.coder.inputs,), (task.coder.outputs,))
        self.updates = 0
        self._actions = np.zeros((task.rows, task.coder.outputs), np.float32)
        self._draws = np.zeros(self._actions.shape)

    @abstractmethod
    def explore(self, observations: Tensor, step: int) -> NDArray[np.float32]: ...

    @abstractmethod
    def update(self, batch: Batch) -> dict[str, float]: ...

    def noise(self, rows: int) -> Tensor:
        return self.task.tensor(self.random.standard_normal((rows, self.task.coder.outputs), np.float32))

    def choose_at_random(self) -> None:
        self.random.random(out=self._draws)
        self._draws *= 2
        np.subtract(self._draws, 1, out=self._actions)

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        if step < self.params.learning_starts:
            self.choose_at_random()
        else:
            with torch.no_grad():
                self._actions[:] = self.explore(self.task.tensor(observations), step)
        return self.task.coder.stretch(self._actions)

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        params = self.params
        self.replay.extend(outcome._replace(action=self._actions).transitions())
        due = updates_due(params, step)
        if not due or len(self.replay) < params.batch_size:
            return {}
        learning_rate = learning_rate_at(params, self.task, step)
        for optimizer in self.optimizers:
            set_learning_rate(optimizer, learning_rate)
        results: dict[str, list[float]] = {"learning_rate": [learning_rate]}
        for _ in range(due):
            indices = sample_indices(self.task.seed + 1, self.updates, len(self.replay), params.batch_size)
            self.updates += 1
            batch = Batch._make(map(self.task.tensor, self.replay.gather(indices)[: len(Batch._fields)]))
            for key, value in self.update(batch).items():
                results.setdefault(key, []).append(value)
        return {key: statistics.fmean(values) for key, values in results.items()}
