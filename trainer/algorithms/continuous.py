"""What DDPG, TD3, SAC and TQC share: random warm-up, batches from replay, the critics' step, and targets."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from rlboard.spec.models import MODELS
from rlboard.spec.params import ContinuousParams
from rlboard.spec.spaces import describe_space
from rlboard.trainer.algorithms.off_policy import OffPolicy, bellman_target, replay_capacity
from rlboard.trainer.algorithms.optimizers import minimize
from rlboard.trainer.algorithms.protocol import Metrics, Task
from rlboard.trainer.buffers.replay import ReplayBuffer, sample_indices
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.cnn import GridFeatures
from rlboard.trainer.networks.critics import Critics, polyak_update

P = TypeVar("P", bound=ContinuousParams)


class ReplaySamples(NamedTuple):
    """A batch of transitions, as tensors."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor
    truncated: Tensor


class ContinuousOffPolicy(OffPolicy[P]):
    """Networks and replay see actions from -1 to 1, which are stretched to the bounds on the way out."""

    acting_network = "actor"
    squashed = True
    STATE_FIELDS: tuple[str, ...] = ("random", "replay", "updates", "optimizers", *OffPolicy.LATER_FIELDS)
    replay: ReplayBuffer
    networks: dict[str, nn.Module]
    critic: Critics
    actor_optimizer: Optimizer
    critic_optimizer: Optimizer

    def __init__(self, params: P, task: Task) -> None:
        super().__init__(params, task)
        self.replay = ReplayBuffer(replay_capacity(params, task), (task.coder.inputs,), (task.coder.outputs,))
        self.set_up_sampler(self.replay)
        self.updates = 0
        self.actions = np.zeros((task.rows, task.coder.outputs), np.float32)
        """The last step's actions, before they were stretched."""

    @property
    def n_quantiles(self) -> int | None:
        """The quantiles of the return that each critic predicts, or None if it predicts the mean."""
        return None

    @property
    def random_steps(self) -> int:
        """The steps at the start of a run whose actions are uniformly random."""
        return self.params.learning_starts

    def make_critics(self) -> Critics:
        """Q-networks on the run's device. For grids they share convolutions, which are not the actor's."""
        params, task = self.params, self.task
        extractor, features = None, task.coder.inputs
        if MODELS[task.model].takes_grids:
            extractor = GridFeatures(
                params.model_dump(), features, describe_space(task.coder.observation_space)
            )
            features = extractor.size
        inputs, hidden = features + task.coder.outputs, params.critic_layers
        critics = Critics(params.n_critics, inputs, hidden, params.activation, extractor, self.n_quantiles)
        return critics.to(task.device)

    @abstractmethod
    def explore(self, observations: NDArray[np.float32], step: int) -> None:
        """Fills `actions` with the actor's, with exploration."""

    @abstractmethod
    def update(self, batch: ReplaySamples) -> Metrics:
        """Updates the networks from one batch. `updates` already counts this update."""

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        if step < self.random_steps:
            self.actions[:] = 2 * self.random.random(self.actions.shape) - 1
        else:
            self.explore(self.network_input(observations), step)
        return self.task.coder.stretch(self.actions)

    def store(self, outcome: Outcome) -> None:
        self.replay.add_step(outcome._replace(action=self.actions))

    def train_step(self, step: int) -> Metrics:
        batch = self.sample_batch()
        self.updates += 1
        return self.update(batch)

    def sample_batch(self) -> ReplaySamples:
        if self.sampler:
            return ReplaySamples._make(map(self.task.tensor, self.sampler.sample()))
        indices = sample_indices(self.task.seed + 1, self.updates, len(self.replay), self.params.batch_size)
        return ReplaySamples._make(map(self.task.tensor, self.replay.gather(indices)))

    def critic_loss(self, q_values: Tensor, target: Tensor) -> Tensor:
        """The sum of the critics' mean squared Bellman errors."""
        return (q_values - target).square().mean(dim=1).sum()

    def fit_critics(self, batch: ReplaySamples, next_value: Tensor) -> Metrics:
        """One gradient step on `critic_loss`. The last axis of `next_value` is the batch."""
        target = bellman_target(batch.reward, batch.terminated, next_value, self.task.tensor(self.discount))
        q = self.critic(batch.observation, batch.action)
        value = minimize(self.critic_loss(q, target), self.critic_optimizer, self.params.max_grad_norm)
        return {"loss": value, "mean_q": q.mean().item()}

    def update_target(self, name: str) -> None:
        """Moves the target of the `actor` or the `critic` toward it, by `tau`."""
        polyak_update(self.networks[name], self.networks[f"{name}_target"], self.params.tau)
