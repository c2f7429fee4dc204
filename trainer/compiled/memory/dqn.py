"""The arithmetic of `algorithms/dqn.py` on kernels, for a network with memory."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.model_params import DqnMemoryParams
from rlboard.trainer.algorithms.dqn import Dqn, QLearner
from rlboard.trainer.algorithms.protocol import Masks, Task
from rlboard.trainer.buffers.sequences import SequenceBatch, SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.compiled.memory.passes import MemoryPass, in_kernel_order, pack, shape_of
from rlboard.trainer.compiled.memory.replay import SequenceWriter
from rlboard.trainer.compiled.memory.stepper import CompiledStepper
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.constants import FORBIDDEN
from rlboard.trainer.kernels import values
from rlboard.trainer.kernels.compiling import Indices
from rlboard.trainer.networks.base import MemoryNetwork


@dataclass(eq=False)
class CompiledRecurrentQLearner(QLearner):
    """`RecurrentQLearner`, with kernels for the gradient step."""

    network: MemoryNetwork
    longest: int
    """The most observations in a sequence, with its burn-in and the one after its last step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        network, memory = self.network, self.network.memory
        target: Any = self.target
        self.parameters, target_parameters = in_kernel_order(memory), in_kernel_order(target.memory)
        self.weights = FlatWeights(self.parameters, network.head)
        self._target_weights = FlatWeights(target_parameters, target.head)
        self._optimizer = FlatOptimizer(self.optimizer, self.weights, self.max_grad_norm or np.inf)

        # Both networks use one tape, since only the second pass over it is followed by a backward pass.
        inputs = zeros(self.batch_size * self.longest, shape_of(memory).n_inputs)
        self._memory = MemoryPass(memory, inputs, zeros(1, memory.state_size), self.longest)
        self._q = MlpPass(network.head, self.weights, self._memory.outputs)
        self._target_q = MlpPass(target.head, self._target_weights, self._memory.outputs)
        weights, gradient = self.weights.of(self.parameters)
        self._forward = self._memory.bind_forward(memory, weights)
        self._backward = self._memory.bind_backward(memory, weights, gradient, self._q.d_inputs)
        target_weights, _ = self._target_weights.of(target_parameters)
        self._target_forward = self._memory.bind_forward(target.memory, target_weights)

    def gradient_step(self) -> tuple[float, float]:
        batch = self.sample_batch()
        steps, sequences = batch.learned.nonzero()
        lengths = np.zeros(self.batch_size, np.int64)
        np.maximum.at(lengths, sequences, steps + 2)
        packing = pack(lengths)
        longest, count = len(packing.starts) - 1, len(packing.steps)
        self._memory.start(packing, np.zeros_like(lengths))
        self._memory.inputs[:count] = batch.inputs[packing.steps, packing.sequences]

        self._target_forward(longest)
        self._target_q.forward(count)
        self._forward(longest)
        self._q.forward(count)
        ranks = packing.ranks[sequences]
        self._q.d_outputs[:count] = 0
        loss, mean_q = self._loss(batch, packing.starts[steps] + ranks, packing.starts[steps + 1] + ranks)
        self._q.backward(count)
        self._q.backward_to_inputs(count)
        self._backward(longest)
        self._optimizer.step(loss)
        return loss, mean_q

    def _loss(self, batch: SequenceBatch, rows: Indices, next_rows: Indices) -> tuple[float, float]:
        """Fills in the gradient of the rows that are learned from."""
        q, target_q = self._q.outputs[rows], self._target_q.outputs[next_rows]
        selecting_q = self._q.outputs[next_rows] if self.double_q else target_q
        if batch.next_mask is not None:
            selecting_q = np.where(batch.next_mask, selecting_q, np.float32(FORBIDDEN))
        d_q, discount = np.empty_like(q), np.full(len(q), self.gamma, np.float32)
        result = values.dqn_loss(
            batch.action, batch.reward, batch.terminated, q, d_q, target_q, selecting_q, discount
        )
        self._q.d_outputs[rows] = d_q
        return result

    def sync_target(self) -> None:
        values.sync_target(self.weights.values, self._target_weights.values, self.tau)


class CompiledRecurrentDqn(Dqn):
    """`Dqn`, with kernels for its network. It explores and samples as on torch, with the same draws."""

    stepper: Any

    def __init__(self, params: DqnMemoryParams, task: Task) -> None:
        super().__init__(params, task)
        settings = {field.name: getattr(self.learner, field.name) for field in fields(QLearner)}
        learner = CompiledRecurrentQLearner(**settings, longest=params.burn_in + params.sequence_length + 1)
        self.learner, self.networks["q_target"] = learner, learner.target
        self.outcome = outcome = allocate_outcome((task.rows,), task.coder.inputs, ())
        self.stepper = CompiledStepper(
            learner.network, learner.parameters, learner.weights, outcome.observation
        )
        self._writer = (
            SequenceWriter(self.replay, outcome) if isinstance(self.replay, SequenceReplay) else None
        )

    def act(self, observations: NDArray[np.float32], step: int, masks: Masks | None = None) -> NDArray[Any]:
        if self.task.turn_based:
            self._state_before = self.stepper.state.copy()
        self.outcome.observation[:] = observations
        self.stepper.forward(len(observations))
        actions, is_greedy = self.explore(len(observations), step, masks)
        q_values = self.stepper.outputs if masks is None else np.where(masks, self.stepper.outputs, FORBIDDEN)
        self.outcome.action[:] = np.where(is_greedy, q_values.argmax(axis=-1), actions)
        return self.outcome.action

    def store(self, outcome: Outcome) -> None:
        assert outcome is self.outcome
        state = self.stepper.state
        if self._writer:
            self._writer.add_step()
        else:
            self.replay.add_step(outcome)
            state[outcome.waiting] = self._state_before[outcome.waiting]
        state[outcome.ended] = 0
