"""Deep Q-learning (Mnih et al. 2015), with Double DQN (van Hasselt et al. 2016) as an option.

`DqnLearner` is the update rule, and needs no environment. `SequenceLearner` applies it to networks with
memory (Hausknecht and Stone 2015). `Dqn` adds exploration for the shared loop.
"""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from rlboard.errors import InvalidInput, WrongState
from rlboard.spec.models import DqnMemoryParams
from rlboard.spec.params import DqnParams
from rlboard.trainer.algorithms.off_policy import (
    bellman_target,
    learning_rate_at,
    replay_capacity,
    updates_due,
)
from rlboard.trainer.algorithms.optimise import adam, descend, set_learning_rate
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.replay import Replay, ReplayBuffer, sample_indices
from rlboard.trainer.buffers.sequences import SequenceBatch, SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome, Transitions
from rlboard.trainer.networks.memory import Stepper


def value_of(q_values: Tensor, actions: Tensor) -> Tensor:
    return q_values.gather(-1, actions.long().unsqueeze(-1)).squeeze(-1)


@dataclass(frozen=True)
class Update:
    number: int
    """Updates completed, this one included."""
    loss: float
    mean_q: float
    synced: bool
    """Whether the target network was copied after it."""


class DqnLearner:
    """Trains `network`, which maps a batch of observations to one value for each of `n_actions`.

    Each of `on_update` is called with every `Update`, and stops training by returning True. Each of
    `on_finish` is called with the learner, by the first `finish()`.
    """

    STATE_FIELDS = ("optimizer", "updates")

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        replay: Replay,
        *,
        n_actions: int,
        batch_size: int = 32,
        gamma: float = 0.99,
        target_sync_updates: int = 100,
        double_q: bool = False,
        max_grad_norm: float | None = None,
        max_updates: int | None = None,
        seed: int = 0,
        on_update: Iterable[Callable[[Update], bool | None]] = (),
        on_finish: Iterable[Callable[["DqnLearner"], object]] = (),
    ) -> None:
        self.network, self.optimizer, self.replay = network, optimizer, replay
        self.n_actions, self.batch_size, self.gamma = n_actions, batch_size, gamma
        self.target_sync_updates, self.double_q = target_sync_updates, double_q
        self.max_grad_norm, self.max_updates, self.seed = max_grad_norm, max_updates, seed
        self._on_update, self._on_finish = list(on_update), list(on_finish)
        self._parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.target = copy.deepcopy(network).requires_grad_(False).eval()
        for layer in self.target.modules():
            if isinstance(layer, torch.nn.RNNBase):
                # A copy's weights lie apart, and on a GPU cuDNN would gather them at every call.
                layer.flatten_parameters()
        self._check_settings()
        self._check_shapes()
        self.updates = 0
        self._stopped = False

    def _check_settings(self) -> None:
        least = {"n_actions": 1, "batch_size": 1, "target_sync_updates": 1, "seed": 0}
        if self.max_updates is not None:
            least["max_updates"] = 0
        for name, bound in least.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < bound:
                raise InvalidInput(name, f"should be a whole number of at least {bound}, got {value!r}")
        if not (isinstance(self.gamma, Real) and 0 <= self.gamma <= 1):
            raise InvalidInput("gamma", f"should be from 0 to 1, got {self.gamma!r}")
        norm = self.max_grad_norm
        if norm is not None and not (isinstance(norm, Real) and 0 < norm < math.inf):
            raise InvalidInput("max_grad_norm", f"should be above 0, or None, got {norm!r}")
        if self.batch_size > self.replay.capacity:
            raise InvalidInput("batch_size", f"exceeds the replay's capacity of {self.replay.capacity}")
        if not set(self._parameters) <= set(self.network.parameters()):
            raise InvalidInput("optimizer", "holds parameters that are not the network's")
        if not all(map(callable, [*self._on_update, *self._on_finish])):
            raise InvalidInput("on_update, on_finish", "should hold only functions")

    def _check_shapes(self) -> None:
        shape = (self.batch_size, *self.replay.observation_shape)
        try:
            output = self.target(self._parameters[0].new_zeros(shape))
        except (RuntimeError, ValueError) as error:
            raise InvalidInput("network", f"cannot read the replay's batches of {shape}: {error}") from error
        expected, got = (self.batch_size, self.n_actions), tuple(getattr(output, "shape", ()))
        if got != expected:
            raise InvalidInput("network", f"should give (batch_size, n_actions) = {expected}, got {got}")

    @property
    def done(self) -> bool:
        """The budget is spent, a callback said stop, or `finish()` was called."""
        return self._stopped or (self.max_updates is not None and self.updates >= self.max_updates)

    def _tensor(self, values: Any) -> Tensor:
        like = self._parameters[0]
        if getattr(values, "dtype", None) == np.uint8:
            # Frames cross to a GPU as bytes.
            values = torch.as_tensor(values, device=like.device)
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)

    def _q_values(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        """For the observations; the target's for the next ones; and those that choose the next action."""
        with torch.no_grad():
            following = self._tensor(batch.next_observation)
            next_q = self.target(following)
            chooser = self.network(following) if self.double_q else next_q
        return self.network(self._tensor(batch.observation)), next_q, chooser

    def loss(self, batch: Transitions | SequenceBatch) -> tuple[Tensor, Tensor]:
        """The mean Smooth-L1 error, and the Q values of the actions that were taken."""
        q_values, next_q, chooser = self._q_values(batch)
        next_value = value_of(next_q, chooser.argmax(dim=-1))
        target = bellman_target(
            self._tensor(batch.reward), self._tensor(batch.terminated), next_value, self.gamma
        )
        q = value_of(q_values, torch.as_tensor(batch.action, device=q_values.device))
        return functional.smooth_l1_loss(q, target), q.detach()

    def update(self) -> Update:
        """One gradient step. If replay is still short it raises `WrongState` and changes nothing."""
        if self.done:
            raise WrongState(f"training is over, after {self.updates} updates")
        size = len(self.replay)
        if size < self.batch_size:
            raise WrongState(f"replay holds {size} transitions, less than one batch of {self.batch_size}")
        batch = self.replay.gather(sample_indices(self.seed, self.updates, size, self.batch_size))
        if batch.action.min() < 0 or batch.action.max() >= self.n_actions:
            raise InvalidInput("replay", f"holds an action outside 0 to {self.n_actions - 1}")
        loss, q = self.loss(batch)
        value = descend(loss, self.optimizer, self._parameters, self.max_grad_norm)
        self.updates += 1
        if synced := self.updates % self.target_sync_updates == 0:
            self.target.load_state_dict(self.network.state_dict())
        update = Update(self.updates, value, q.mean().item(), synced)
        for callback in self._on_update:
            if callback(update):
                self._stopped = True
        return update

    def train(self, updates: int | None = None) -> list[Update]:
        """That many updates, or the rest of the budget; fewer if training ends first."""
        if updates is None and self.max_updates is None:
            raise InvalidInput("updates", "is required when the learner has no max_updates")
        completed: list[Update] = []
        while not self.done and (updates is None or len(completed) < updates):
            completed.append(self.update())
        return completed

    def finish(self) -> None:
        self._stopped = True
        # Each is taken off before it is called, so that one that raises is not called again.
        while self._on_finish:
            self._on_finish.pop(0)(self)


class SequenceLearner(DqnLearner):
    """For a `MemoryNetwork` and a `SequenceReplay`. Each network builds its own memory of a sequence."""

    def _check_shapes(self) -> None:
        """Both are made from one task, so they agree."""

    def _q_values(self, batch: SequenceBatch) -> tuple[Tensor, Tensor, Tensor]:
        inputs = self._tensor(batch.inputs)
        learned = torch.as_tensor(batch.learned, device=inputs.device)
        q_values = self.network(inputs)[0]
        with torch.no_grad():
            next_q = self.target(inputs)[0][1:][learned]
            chooser = q_values[1:][learned] if self.double_q else next_q
        return q_values[:-1][learned], next_q, chooser


class Dqn:
    acting_network = "q"
    STATE_FIELDS: tuple[str, ...] = ("_random", "_stepper", "_replay", "_learner")

    def __init__(self, params: DqnParams, task: Task) -> None:
        self._params, self._task = params, task
        self._random = np.random.default_rng(task.seed)
        coder, capacity = task.coder, replay_capacity(params, task)
        self._q = task.network(params).to(task.device)
        self._stepper = Stepper(self._q, task.rows)
        self._replay: ReplayBuffer | SequenceReplay = (
            SequenceReplay(capacity, task.rows, coder.inputs, params.sequence_length, params.burn_in)
            if isinstance(params, DqnMemoryParams)
            else ReplayBuffer(capacity, (coder.inputs,), observation_dtype=coder.dtype)
        )
        self._learner = (SequenceLearner if isinstance(params, DqnMemoryParams) else DqnLearner)(
            self._q,
            adam(self._q.parameters(), params.learning_rate),
            self._replay,
            n_actions=coder.outputs,
            batch_size=params.batch_size,
            gamma=params.gamma,
            target_sync_updates=params.target_sync_updates,
            double_q=params.double_q,
            max_grad_norm=params.max_grad_norm,
            seed=task.seed + 1,
        )
        self.networks: dict[str, nn.Module] = {"q": self._q, "q_target": self._learner.target}

    def epsilon(self, step: int) -> float:
        params = self._params
        if step < params.learning_starts:
            return 1.0
        span = params.exploration_fraction * self._task.steps
        fallen = min(1.0, step / span) if span else 1.0
        return (1 - fallen) * params.exploration_initial_eps + fallen * params.exploration_final_eps

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        count = len(observations)
        actions = self._random.integers(self._task.coder.outputs, size=count)
        greedy = self._random.random(count) >= self.epsilon(step)
        # A memory must see every step, also those at which it is not asked.
        if greedy.any() or self._stepper.state is not None:
            q_values = self._stepper(self._task.tensor(observations))
            actions = np.where(greedy, q_values.numpy(force=True).argmax(axis=-1), actions)
        return actions

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        params = self._params
        if isinstance(self._replay, SequenceReplay):
            self._replay.extend(outcome)
            self._stepper.forget(outcome.ended)
        else:
            self._replay.extend(outcome.transitions())
        due = updates_due(params, step)
        if not due or len(self._replay) < params.batch_size:
            return {}
        learning_rate = learning_rate_at(params, self._task, step)
        set_learning_rate(self._learner.optimizer, learning_rate)
        updates = self._learner.train(due)
        return {
            "loss": sum(update.loss for update in updates) / len(updates),
            "mean_q": sum(update.mean_q for update in updates) / len(updates),
            "epsilon": self.epsilon(step),
            "learning_rate": learning_rate,
        }
