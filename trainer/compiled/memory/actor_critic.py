"""`algorithms/actor_critic/recurrent.py` on kernels, and PPO and A2C with it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.model_params import OnPolicyMemory
from rlboard.trainer import liveness
from rlboard.trainer.algorithms.actor_critic.feedforward import Indices
from rlboard.trainer.algorithms.actor_critic.recurrent import RecurrentActorCritic, split_sequences
from rlboard.trainer.algorithms.protocol import Masks
from rlboard.trainer.buffers.sequences import RolloutCutter
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.actor_critic import CompiledA2c, CompiledActorCritic, CompiledPpo
from rlboard.trainer.compiled.memory.batches import CutRollout, SequenceBatches
from rlboard.trainer.compiled.memory.cutter import CompiledCutter
from rlboard.trainer.compiled.memory.passes import in_kernel_order
from rlboard.trainer.compiled.memory.stepper import CompiledStepper
from rlboard.trainer.compiled.native import Call
from rlboard.trainer.compiled.networks import FlatWeights
from rlboard.trainer.compiled.twin_steps import TwinSteps
from rlboard.trainer.networks.base import MemoryNetwork


class CompiledRecurrentActorCritic(CompiledActorCritic):
    """A batch lists whole sequences, as it does for `RecurrentActorCritic`, whose checkpoints it shares."""

    STATE_FIELDS = RecurrentActorCritic.STATE_FIELDS
    actor: MemoryNetwork

    _acting: Any
    _actor: Any
    _critic: Any

    def _bind_networks(self, flat: Outcome) -> None:
        params, task, actor = self.params, self.task, self.actor
        assert isinstance(params, OnPolicyMemory)
        if task.coder.discrete:
            actor.head.linears[-1].bias.data[0] += params.first_action_bias
        parameters, length = in_kernel_order(actor.memory), params.sequence_length
        self.weights = weights = FlatWeights(parameters, actor.head, self.critic, self.distribution)
        self._acting = self.stepper = CompiledStepper(actor, parameters, weights, self.outcome.observation)
        self._cutter = CompiledCutter(
            actor.memory, self.stepper.state, self.outcome, self.rollout.n_steps, length, task.turn_based
        )
        self._batches = batches = SequenceBatches(
            actor, self.critic, parameters, weights, self.rollout.stored, self._cutter.kept, length
        )
        self._indices, self._actor, self._critic = batches.indices, batches.actor, batches.critic

    def _bind_training(self, flat: Outcome) -> None:
        self._steps_at_hand = 0
        """How many steps the whole rollout has, if its forward pass is still there for an update to use."""

    @property
    def cutter(self) -> RolloutCutter:
        """The cutter as a checkpoint holds it."""
        return self._cutter.as_torch()

    @cutter.setter
    def cutter(self, cutter: RolloutCutter) -> None:
        self._cutter.load(cutter)

    def act(self, observations: NDArray[np.float32], masks: Masks | None = None) -> NDArray[Any]:
        self._cutter.before_step()
        return super().act(observations, masks)

    def store(self, outcome: Outcome, ends_rollout: bool) -> None:
        super().store(outcome, ends_rollout)
        self._cutter.after_step()

    def forward_calls(self) -> list[Call]:
        stepper = self.stepper
        return [
            Call(self._cutter.before_step),
            Call(stepper.remember, 1),
            Call(stepper.head.forward, self.task.rows),
        ]

    def storing_calls(self, steps: TwinSteps) -> list[Call]:
        return [*super().storing_calls(steps), Call(self._cutter.after_step)]

    def drop_rollout(self) -> None:
        super().drop_rollout()
        self._cutter.clear()

    def compute_advantages(self) -> None:
        size, self.rollout.steps = self.rollout.steps * self.task.rows, 0
        self._sequences = CutRollout(*self._cutter.drain())
        self.whole_rollout = np.arange(len(self._sequences.lengths))
        # The steps of absent players are in no sequence.
        self._old_value.fill(0)
        self._next_value.fill(0)
        batch_size = getattr(self.params, "batch_size", size)
        parts = split_sequences(self.whole_rollout, int(self._sequences.lengths.sum()), batch_size)
        for part in parts:
            count = self._forward(part, self._next_value)
            self._old_log_prob[self._indices[:count]] = self._log_prob[:count]
            self._old_value[self._indices[:count]] = self._critic.outputs[:count, 0]
            liveness.beat()
        self._estimate_advantages(size)
        self._steps_at_hand = count if len(parts) == 1 else 0

    def minibatches(self, batch_size: int) -> list[Indices]:
        shuffled = self.random.permutation(self.whole_rollout)
        return split_sequences(shuffled, int(self._sequences.lengths.sum()), batch_size)

    def _forward(self, batch: Indices, next_value: NDArray[np.float32] | None = None) -> int:
        count = self._batches.forward(self._sequences.select(batch), next_value)
        if self.task.masked:
            self._mask_batch(count)
        self._evaluate(count)
        return count

    def _backpropagate(self, count: int) -> None:
        self._backward(count)
        self._batches.backward()


class CompiledRecurrentPpo(CompiledPpo):
    """`Ppo`, with a `CompiledRecurrentActorCritic`."""

    actor_critic_class = CompiledRecurrentActorCritic


class CompiledRecurrentA2c(CompiledA2c):
    """`A2c`, with a `CompiledRecurrentActorCritic`."""

    actor_critic_class = CompiledRecurrentActorCritic
