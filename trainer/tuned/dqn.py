"""`algorithms/dqn.py` on kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.spec.params import DqnParams
from rlboard.trainer.algorithms.dqn import Dqn
from rlboard.trainer.algorithms.off_policy import learning_rate_at, updates_due
from rlboard.trainer.algorithms.protocol import Task
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.kernels import values
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.networks.mlp import Mlp
from rlboard.trainer.tuned.experience import Ring, Step
from rlboard.trainer.tuned.flat import Optimiser, Pass, Weights, zeros


class TunedDqn(Dqn):
    STATE_FIELDS = ("_random", "_ring", "optimiser")

    def __init__(self, params: DqnParams, task: Task) -> None:
        super().__init__(params, task)
        q, target, inputs = self._q, self._learner.target, task.coder.inputs
        assert isinstance(q, Mlp)
        assert isinstance(target, Mlp)
        self.weights, self._target_weights = Weights(q), Weights(target)
        self.optimiser = Optimiser(self.weights, self._learner.optimizer, params.max_grad_norm)

        step = Step(task)
        self.outcome, self._draws = step.outcome, np.zeros(task.rows)
        self._acting = Pass(q, self.weights, zeros(task.rows, inputs))
        self._choose = bind(values.choose, self._acting.outputs, step.rows, self._draws, step.action)

        self._ring = ring = Ring(step, self._replay.capacity, params.batch_size, self._learner.seed)
        self._now = now = Pass(q, self.weights, zeros(params.batch_size, inputs))
        self._next = Pass(target, self._target_weights, zeros(params.batch_size, inputs))
        self._chooser = Pass(q, self.weights, self._next.inputs) if params.double_q else self._next
        self._gather = step.gatherer(ring.rows, ring.picks, now.inputs)
        self._gather_next = step.gatherer(ring.rows, ring.picks, self._next.inputs, following=True)
        q_values = (now.outputs, now.d_outputs, self._next.outputs, self._chooser.outputs)
        self._loss = bind(values.q_loss, ring.rows, ring.picks, *q_values, step.action, params.gamma)

    def act(self, observations: NDArray[np.float32], step: int) -> NDArray[Any]:
        self.outcome.observation[:] = self._acting.inputs[:] = observations
        self._acting.forward(len(observations))
        self._random.random(out=self._draws)
        self._choose(self.epsilon(step))
        return self.outcome.action

    def learn(self, outcome: Outcome, step: int) -> dict[str, float]:
        params = self._params
        self._ring.add(outcome)
        due = updates_due(params, step)
        if not due or self._ring.added < params.batch_size:
            return {}
        learning_rate, loss, mean_q = learning_rate_at(params, self._task, step), 0.0, 0.0
        for _ in range(due):
            error, value = self._update(learning_rate)
            loss, mean_q = loss + error / due, mean_q + value / due
        return {"loss": loss, "mean_q": mean_q, "epsilon": self.epsilon(step), "learning_rate": learning_rate}

    def _update(self, learning_rate: float) -> tuple[float, float]:
        size = self._params.batch_size
        self._ring.pick(self.optimiser.steps)
        self._gather(0, size)
        self._gather_next(0, size)
        self._next.forward(size)
        if self._chooser is not self._next:
            self._chooser.forward(size)
        self._now.forward(size)
        loss, mean_q = self._loss()
        self._now.backward(size)
        self.optimiser.descend(loss, learning_rate)
        if self.optimiser.steps % self._params.target_sync_updates == 0:
            self._target_weights.values[:] = self.weights.values
        return loss, mean_q
