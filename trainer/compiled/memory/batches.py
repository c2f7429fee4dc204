"""Running an actor and a critic that share a memory over sequences of a finished rollout."""

from typing import NamedTuple

import numpy as np
from torch import nn

from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.memory.passes import MemoryPass, pack
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.kernels.compiling import Indices, Matrix, Vector
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.networks.mlp import Mlp

_ROOM_TO_GROW = 1.125


class CutRollout(NamedTuple):
    """For each sequence: its first index in the flattened rollout, its length, and the row of its memory."""

    firsts: Indices
    lengths: Indices
    slots: Indices

    def select(self, sequences: Indices) -> "CutRollout":
        return CutRollout(self.firsts[sequences], self.lengths[sequences], self.slots[sequences])


class HeadRows(NamedTuple):
    """A head's outputs and their gradients, with one row for each step of a batch."""

    outputs: Matrix
    d_outputs: Matrix


class SequenceBatches:
    """Forward and backward through time. A batch's size varies, so the arrays grow to the largest so far."""

    def __init__(
        self,
        actor: MemoryNetwork,
        critic: Mlp,
        parameters: nn.Module,
        weights: FlatWeights,
        rollout: Outcome,
        states: Matrix,
        length: int,
    ) -> None:
        """`rollout` is the whole buffer, and `states` are the memories that its sequences start from."""
        self._networks, self._parameters, self._weights, self._states = (
            (actor, critic),
            parameters,
            weights,
            states,
        )
        n_steps, self._rows = rollout.reward.shape
        self._rollout = Outcome._make(column.reshape(-1, *column.shape[2:]) for column in rollout)
        self._longest, size = min(length, n_steps) + 1, n_steps * self._rows
        self.indices = np.zeros(size, np.int64)
        """The place of each step of the batch in the flattened rollout."""
        self.actor, self.critic = (
            HeadRows(zeros(size, head.sizes[-1]), zeros(size, head.sizes[-1]))
            for head in (actor.head, critic)
        )
        self._allocate(1)

    def _allocate(self, rows: int) -> None:
        (actor, critic), (weights, gradient) = self._networks, self._weights.of(self._parameters)
        inputs = zeros(rows, self._rollout.observation.shape[1])
        self._memory = MemoryPass(actor.memory, inputs, self._states, self._longest)
        self._heads = [MlpPass(head, self._weights, self._memory.outputs) for head in (actor.head, critic)]
        self._forward = self._memory.bind_forward(actor.memory, weights)
        self._backward = self._memory.bind_backward(actor.memory, weights, gradient, self._heads[0].d_inputs)

    def forward(self, sequences: CutRollout, next_value: Vector | None = None) -> int:
        """Fills `indices` and the heads' outputs, and returns the number of steps.

        With `next_value` it also fills that, so a sequence that is not terminated runs one step past its end.
        """
        (firsts, lengths, slots), rollout, stride = sequences, self._rollout, self._rows
        goes_on = 0 if next_value is None else ~rollout.terminated[firsts + (lengths - 1) * stride]
        packing = pack(lengths + goes_on)
        self._steps, self._count = len(packing.starts) - 1, len(packing.steps)
        if self._count > len(self._memory.inputs):
            self._allocate(int(self._count * _ROOM_TO_GROW))
        self._memory.start(packing, slots)

        indices = firsts[packing.sequences] + packing.steps * stride
        is_past_end = packing.steps == lengths[packing.sequences]
        inputs = rollout.observation.take(indices, 0, self._memory.inputs[: self._count], mode="clip")
        inputs[is_past_end] = rollout.next_observation[indices[is_past_end] - stride]
        self._forward(self._steps)

        [self._learned] = (~is_past_end).nonzero()
        count = len(self._learned)
        self.indices[:count] = indices[self._learned]
        for head, rows in zip(self._heads, (self.actor, self.critic), strict=True):
            head.forward(self._count)
            head.outputs.take(self._learned, 0, rows.outputs[:count], mode="clip")
        if next_value is not None:
            after_first_steps = slice(len(lengths), self._count)
            next_value[indices[after_first_steps] - stride] = self._heads[1].outputs[after_first_steps, 0]
        return count

    def backward(self) -> None:
        """From the heads' `d_outputs` to the gradient of all the weights."""
        count = self._count
        for head, rows in zip(self._heads, (self.actor, self.critic), strict=True):
            head.d_outputs[:count] = 0
            head.d_outputs[self._learned] = rows.d_outputs[: len(self._learned)]
            head.backward(count)
            head.backward_to_inputs(count)
        self._heads[0].d_inputs[:count] += self._heads[1].d_inputs[:count]
        self._backward(self._steps)
