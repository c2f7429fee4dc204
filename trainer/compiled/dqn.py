"""The arithmetic of `algorithms/dqn.py` on kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import DqnParams
from rlboard.trainer.algorithms.dqn import Dqn, QLearner
from rlboard.trainer.algorithms.protocol import Masks, Task
from rlboard.trainer.buffers.masked_replay import MaskedReplayBuffer
from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.compiled.buffers import ReplaySampler, ReplayWriter
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass
from rlboard.trainer.compiled.optimizer import FlatOptimizer
from rlboard.trainer.kernels import values
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.kernels.masks import mask_choices, masked_epsilon_greedy


class CompiledQLearner(QLearner):
    """`QLearner`, with kernels for the gradient step."""

    replay: ReplayBuffer

    def __post_init__(self) -> None:
        super().__post_init__()
        network = self.network
        self.weights, self._target_weights = FlatWeights(network), FlatWeights(self.target)
        self._optimizer = FlatOptimizer(self.optimizer, self.weights, self.max_grad_norm or np.inf)
        self._sampler = ReplaySampler(self.replay, self.batch_size, self.seed)
        batch = self._sampler.batch
        self._q = MlpPass(network, self.weights, batch.observation)
        self._selecting_q = self._target_q = MlpPass(
            self.target, self._target_weights, batch.next_observation
        )
        if self.double_q:
            self._selecting_q = MlpPass(network, self.weights, batch.next_observation)
        self._loss = bind(
            values.dqn_loss,
            *(batch.action, batch.reward, batch.terminated, self._q.outputs, self._q.d_outputs),
            *(self._target_q.outputs, self._selecting_q.outputs, self.gamma),
        )
        self._mask_next = None
        if isinstance(self.replay, MaskedReplayBuffer):
            next_masks = self.replay.next_masks.view(np.uint8)
            self._mask_next = bind(mask_choices, self._selecting_q.outputs, next_masks, self._sampler.indices)

    def gradient_step(self) -> tuple[float, float]:
        batch_size = self.batch_size
        self._sampler.sample(self.updates)
        self._target_q.forward(batch_size)
        if self.double_q:
            self._selecting_q.forward(batch_size)
        if self._mask_next:
            self._mask_next(batch_size)
        self._q.forward(batch_size)
        loss, mean_q = self._loss()
        self._q.backward(batch_size)
        self._optimizer.step(loss)
        return loss, mean_q

    def sync_target(self) -> None:
        self._target_weights.values[:] = self.weights.values


class CompiledDqn(Dqn):
    """`Dqn`, with kernels for acting and storing, and a `CompiledQLearner`."""

    learner_class = CompiledQLearner
    learner: CompiledQLearner
    replay: ReplayBuffer

    def __init__(self, params: DqnParams, task: Task) -> None:
        super().__init__(params, task)
        self.outcome = allocate_outcome((task.rows,), task.coder.inputs, ())
        self._writer = ReplayWriter(self.replay, self.outcome)
        self._acting = MlpPass(self.learner.network, self.learner.weights, self.outcome.observation)
        self._draws = np.zeros(task.rows)
        self._choose = bind(values.epsilon_greedy, self._acting.outputs, self._draws, self.outcome.action)
        if task.masked:
            self._masks = np.ones((task.rows, task.coder.outputs), np.uint8)
            arrays = (self._acting.outputs, self._masks, self._draws, self.outcome.action)
            self._choose = bind(masked_epsilon_greedy, *arrays)

    def act(self, observations: NDArray[np.float32], step: int, masks: Masks | None = None) -> NDArray[Any]:
        if masks is not None:
            self._masks[:] = masks
        self.outcome.observation[:] = observations
        self._acting.forward(len(observations))
        self.random.random(out=self._draws)
        self._choose(self.epsilon(step))
        return self.outcome.action

    def store(self, outcome: Outcome) -> None:
        assert outcome is self.outcome
        self._writer.add_step()
