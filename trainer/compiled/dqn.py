"""The arithmetic of `algorithms/dqn.py` on kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import DqnParams
from rlboard.trainer.algorithms.dqn import Dqn
from rlboard.trainer.algorithms.protocol import Masks, Metrics, Task
from rlboard.trainer.buffers.replay import ReplayBuffer
from rlboard.trainer.buffers.transitions import Outcome, allocate_outcome
from rlboard.trainer.compiled.buffers import ReplayWriter
from rlboard.trainer.compiled.dqn_collector import DqnCollector
from rlboard.trainer.compiled.draws import draw_uniform
from rlboard.trainer.compiled.native import Call, float_cell
from rlboard.trainer.compiled.networks import MlpPass, zeros
from rlboard.trainer.compiled.q_updates import CompiledQLearner
from rlboard.trainer.compiled.twin_steps import TwinSteps, can_fuse
from rlboard.trainer.envs.batch import EnvBatch
from rlboard.trainer.kernels import values
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.kernels.masks import masked_epsilon_greedy


class CompiledDqn(Dqn):
    """`Dqn`, with kernels for acting and storing, and a `CompiledQLearner`."""

    learner_class = CompiledQLearner
    learner: CompiledQLearner
    replay: ReplayBuffer

    def __init__(self, params: DqnParams, task: Task) -> None:
        super().__init__(params, task)
        self.outcome = allocate_outcome((task.rows,), task.coder.inputs, ())
        self._writer = ReplayWriter(self.replay, self.outcome)
        seen = self.outcome.observation
        self._acting_input = zeros(*seen.shape) if self.observation_moments else seen
        self._acting = MlpPass(self.learner.network, self.learner.weights, self._acting_input)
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
        if self.observation_moments:
            self._acting_input[:] = self.network_input(observations)
        self._acting.forward(len(observations))
        self.random.random(out=self._draws)
        self._choose(self.epsilon(step))
        return self.outcome.action

    def store(self, outcome: Outcome) -> None:
        assert outcome is self.outcome
        self._writer.add_step()

    def collector(self, envs: EnvBatch) -> DqnCollector | None:
        """`act`, `store` and `train`, for many steps of a twin at once."""
        if not can_fuse(envs) or self.task.masked or self.watches_steps or self.learner.samples_in_python:
            return None
        steps, epsilon = TwinSteps(envs, self.outcome), float_cell()
        collector = DqnCollector(self, self.learner, steps)
        acting = [
            Call(self._acting.forward, self.task.rows),
            draw_uniform(self.random, self._draws),
            collector.follow(self.epsilon, epsilon),
            Call(self._choose, epsilon),
        ]
        learning = [
            self._writer.native_add_step(steps.mirror(self.replay, "added", self.learner.replay_added))
        ]
        if self.params.target_update_interval:
            sync, n_envs = self.learner.native_sync_target(), self.params.n_envs
            learning += collector.when(lambda before: self.is_target_due(before + n_envs), [sync])
        learning += collector.updating_calls()
        steps.assemble(acting, self.outcome.action, learning, self.learner.norm_and_loss)
        return collector

    def train(self, step: int, gradient_steps: int) -> Metrics:
        loss, mean_q = self.learner.train(gradient_steps)
        return {"loss": loss, "mean_q": mean_q, "epsilon": self.epsilon(step)}
