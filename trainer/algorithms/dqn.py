"""Deep Q-learning (Mnih et al. 2015), with Double DQN (van Hasselt et al. 2016) as an option.

`QLearner` is the update rule of the paper's algorithm 1, and `Dqn` adds its epsilon-greedy exploration.
`off_policy.py` decides when to update.
"""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from rlboard.spec.model_params import DqnMemoryParams
from rlboard.spec.params import DqnParams
from rlboard.trainer.algorithms.off_policy import OffPolicy, bellman_target, replay_capacity
from rlboard.trainer.algorithms.optimizers import adam, minimize, parameters_of
from rlboard.trainer.algorithms.protocol import Masks, Metrics, Task
from rlboard.trainer.buffers.masked_replay import MaskedReplayBuffer
from rlboard.trainer.buffers.replay import Replay, ReplayBuffer, sample_indices
from rlboard.trainer.buffers.sampling import BatchSampler
from rlboard.trainer.buffers.sequences import SequenceBatch, SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.buffers.turn_sequences import TurnSequenceReplay
from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.networks.critics import polyak_update
from rlboard.trainer.networks.memory import StepwiseRunner

_LEARNER_PARAMS = {"batch_size", "gamma", "target_sync_updates", "double_q", "max_grad_norm", "tau"}


class Update(NamedTuple):
    """The result of one gradient step."""

    number: int
    """Updates completed, this one included."""
    loss: float
    mean_q: float
    synced: bool
    """Whether the target network was copied after it."""


def value_of(q_values: Tensor, actions: Tensor) -> Tensor:
    """Q(s, a), from Q(s, .)."""
    return q_values.gather(-1, actions.long().unsqueeze(-1)).squeeze(-1)


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """NumPy's `where`, and quick for one number. With it a schedule serves a step or an array of them."""
    if type(condition) is bool:
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


@dataclass(eq=False)
class QLearner:
    """Trains a Q-network from a replay buffer, against a target network that it copies now and then."""

    STATE_FIELDS = ("optimizer", "updates")

    network: nn.Module
    optimizer: Optimizer
    replay: Replay
    batch_size: int
    gamma: float
    target_sync_updates: int | None
    """With None, whoever owns the learner calls `sync_target`."""
    double_q: bool
    max_grad_norm: float | None
    seed: int
    _: KW_ONLY
    tau: float = 1.0
    sampler: BatchSampler | None = None
    """What draws the batches, unless they are the stored transitions as they are."""

    def __post_init__(self) -> None:
        self.updates = 0
        self.target = copy.deepcopy(self.network).requires_grad_(False).eval()
        for layer in self.target.modules():
            if isinstance(layer, nn.RNNBase):
                # A copy's weights lie apart, and on a GPU cuDNN would gather them at every call.
                layer.flatten_parameters()

    def update(self) -> Update:
        """One gradient step. After every `target_sync_updates` of them, the target network is copied."""
        loss, mean_q = self.gradient_step()
        self.updates += 1
        synced = self.target_sync_updates is not None and self.updates % self.target_sync_updates == 0
        if synced:
            self.sync_target()
        return Update(self.updates, loss, mean_q, synced)

    def gradient_step(self) -> tuple[float, float]:
        """Samples a batch and minimises its loss. Returns the loss, and the mean Q-value."""
        loss, q = self.loss(self.sample_batch())
        return minimize(loss, self.optimizer, self.max_grad_norm), q.mean().item()

    def sample_batch(self) -> Any:
        if self.sampler:
            return self.sampler.sample()
        return self.replay.gather(sample_indices(self.seed, self.updates, len(self.replay), self.batch_size))

    def loss(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The Huber loss of the temporal-difference error, and the Q-values of the actions taken."""
        q_values, target_q_values, selecting_q_values = self.q_values(batch)
        if (next_mask := getattr(batch, "next_mask", None)) is not None:
            allowed = torch.as_tensor(next_mask, device=q_values.device)
            selecting_q_values = selecting_q_values.masked_fill(~allowed, FORBIDDEN)
        next_value = value_of(target_q_values, selecting_q_values.argmax(dim=-1))
        reward, terminated = self.tensor(batch.reward), self.tensor(batch.terminated)
        discount = self.tensor(self.sampler.discount) if self.sampler else self.gamma
        target = bellman_target(reward, terminated, next_value, discount)
        q = value_of(q_values, torch.as_tensor(batch.action, device=q_values.device))
        return functional.smooth_l1_loss(q, target), q.detach()

    def q_values(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Q(s, .); the target network's Q(s', .); and the Q(s', .) that selects the next action."""
        with torch.no_grad():
            next_observation = self.tensor(batch.next_observation)
            target_q_values = self.target(next_observation)
            selecting = self.network(next_observation) if self.double_q else target_q_values
        return self.network(self.tensor(batch.observation)), target_q_values, selecting

    def sync_target(self) -> None:
        if self.tau == 1:
            self.target.load_state_dict(self.network.state_dict())
        else:
            polyak_update(self.network, self.target, self.tau)

    def tensor(self, values: Any) -> Tensor:
        """With the network's dtype and device."""
        like = parameters_of(self.optimizer)[0]
        if getattr(values, "dtype", None) == np.uint8:
            # Frames cross to a GPU as bytes.
            values = torch.as_tensor(values, device=like.device)
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)


class RecurrentQLearner(QLearner):
    """Learns from sequences (Hausknecht and Stone 2015). Each network builds its own memory of them."""

    def q_values(self, batch: SequenceBatch) -> tuple[Tensor, Tensor, Tensor]:
        inputs = self.tensor(batch.inputs)
        learned = torch.as_tensor(batch.learned, device=inputs.device)
        q_values, _ = self.network(inputs)
        with torch.no_grad():
            target_q_values = self.target(inputs)[0][1:][learned]
            selecting = q_values[1:][learned] if self.double_q else target_q_values
        return q_values[:-1][learned], target_q_values, selecting


class Dqn(OffPolicy[DqnParams]):
    """Acts epsilon-greedily, and lets a `QLearner` train on what it has seen."""

    acting_network = "q"
    STATE_FIELDS = ("random", "stepper", "replay", "learner", *OffPolicy.LATER_FIELDS)
    learner_class = QLearner
    replay: ReplayBuffer | SequenceReplay | TurnSequenceReplay

    def __init__(self, params: DqnParams, task: Task) -> None:
        super().__init__(params, task)
        network = task.network(params).to(task.device)
        self.stepper = StepwiseRunner(network, task.rows)
        self.optimizers = [adam(network.parameters(), params.learning_rate)]
        capacity, inputs = replay_capacity(params, task), task.coder.inputs
        if isinstance(params, DqnMemoryParams):
            replay_class = TurnSequenceReplay if task.turn_based else SequenceReplay
            self.replay = replay_class(capacity, task.rows, inputs, params.sequence_length, params.burn_in)
            self.learner_class = RecurrentQLearner
            if task.masked:
                self.replay.keep_masks(task.coder.outputs)
        elif task.masked:
            self.replay = MaskedReplayBuffer(capacity, inputs, task.coder.outputs, task.replay_dtype)
        else:
            self.replay = ReplayBuffer(capacity, (inputs,), observation_dtype=task.replay_dtype)
        if isinstance(self.replay, ReplayBuffer):
            self.set_up_sampler(self.replay)
        settings = {name: getattr(params, name) for name in _LEARNER_PARAMS}
        self.learner = self.learner_class(
            network, self.optimizers[0], self.replay, seed=task.seed + 1, sampler=self.sampler, **settings
        )
        self.networks = {"q": network, "q_target": self.learner.target}

    def epsilon(self, step: Any) -> Any:
        """The probability of a random action. It falls linearly over `exploration_fraction` of the run."""
        params = self.params
        decay_steps = params.exploration_fraction * self.task.steps
        decayed = _where(step < decay_steps, step / decay_steps, 1.0) if decay_steps else 1.0
        epsilon = (1 - decayed) * params.exploration_initial_eps + decayed * params.exploration_final_eps
        return _where(step < params.learning_starts, 1.0, epsilon)

    def is_target_due(self, step: Any) -> Any:
        """Whether `target_update_interval` has passed at this count. The sync precedes that step's updates.

        As in SB3, the interval is rounded down to a multiple of `n_envs`.
        """
        n_envs = self.params.n_envs
        return step // n_envs % max((self.params.target_update_interval or 0) // n_envs, 1) == 0

    def explore(self, rows: int, step: int, masks: Masks | None) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A random action for each row, and whether the row takes its best action instead."""
        if masks is None:
            actions = self.random.integers(self.task.coder.outputs, size=rows)
        else:
            actions = np.where(masks, self.random.random(masks.shape), -1).argmax(axis=-1)
        return actions, self.random.random(rows) >= self.epsilon(step)

    def act(self, observations: NDArray[np.float32], step: int, masks: Masks | None = None) -> NDArray[Any]:
        actions, is_greedy = self.explore(len(observations), step, masks)
        # A network with memory must see every step, also those at which the action is random.
        if is_greedy.any() or self.stepper.state is not None:
            q_values = self.stepper(self.task.tensor(self.network_input(observations))).numpy(force=True)
            if masks is not None:
                q_values = np.where(masks, q_values, FORBIDDEN)
            actions = np.where(is_greedy, q_values.argmax(axis=-1), actions)
        return actions

    def learn(self, outcome: Outcome, step: int, next_masks: Masks | None = None) -> Metrics:
        if next_masks is not None:
            assert isinstance(self.replay, MaskedReplayBuffer | SequenceReplay | TurnSequenceReplay)
            self.replay.add_masks(next_masks, outcome.present)
        if self.params.target_update_interval and self.is_target_due(step):
            self.learner.sync_target()
        return OffPolicy.learn(self, outcome, step)

    def store(self, outcome: Outcome) -> None:
        self.replay.add_step(outcome)
        if self.task.turn_based:
            self.stepper.take_back(outcome.waiting)
        self.stepper.reset(outcome.ended)

    def train_step(self, step: int) -> Metrics:
        update = self.learner.update()
        return {"loss": update.loss, "mean_q": update.mean_q, "epsilon": self.epsilon(step)}
