"""The `Collector` of DQN, whose fused loop also makes the updates."""

import numpy as np

from rlboard.trainer.algorithms.dqn import Dqn
from rlboard.trainer.algorithms.optimizers import set_learning_rate
from rlboard.trainer.algorithms.update_schedule import updates_due
from rlboard.trainer.compiled.buffers import native_gather
from rlboard.trainer.compiled.native import Call, Repeat, int_cell
from rlboard.trainer.compiled.q_updates import CompiledQLearner
from rlboard.trainer.compiled.replay_collector import BLOCK, ReplayCollector, Steps
from rlboard.trainer.compiled.twin_steps import TwinSteps
from rlboard.trainer.run.collector import Counts

_MOST_WORK_IN_A_TURN = 2 * 10**8
"""Weights times samples, or some tens of milliseconds. Longer training goes back to Python to beat."""


class DqnCollector(ReplayCollector):
    """Acts, steps, stores and updates for a block of steps in one call."""

    algorithm: Dqn

    def __init__(self, algorithm: Dqn, learner: CompiledQLearner, steps: TwinSteps) -> None:
        super().__init__(algorithm, steps)
        self._learner = learner
        self._due, self._sizes = np.zeros((2, BLOCK), np.int64)
        self._totals = np.zeros((BLOCK, 2))
        """The sums of the losses and of the mean Q-values, for each step of the block."""
        work = len(learner.weights.values) * learner.batch_size
        self._most_updates = _MOST_WORK_IN_A_TURN // work

    def updating_calls(self) -> list[Call]:
        """What follows the storing of a step."""
        learner, turn, due = self._learner, self.steps.turn, int_cell()
        n_envs, learning_rate = self.algorithm.params.n_envs, self.algorithm.learning_rate
        self.steps.mirror(learner, "updates", learner.update_count)
        update = [
            self.follow(lambda before: learning_rate(before + n_envs), learner.learning_rate),
            native_gather(self._sizes, turn, learner.replay_size),
            *learner.update_calls(self._totals.reshape(-1), turn),
        ]
        updates = Repeat(update, int_cell(), checked=learner.norm_and_loss)
        return [native_gather(self._due, turn, due), Call(updates.run, 0, due)]

    def collect(self, progress: Counts, until: int, seconds: dict[str, float]) -> None:
        algorithm, replay = self.algorithm, self._learner.replay
        after = self.plan(progress.step, until)
        due, sizes = self._due[: len(after)], self._sizes[: len(after)]
        added = replay.added + algorithm.task.rows * np.arange(1, len(after) + 1)
        sizes[:] = np.minimum(added, replay.capacity)
        due[:] = updates_due(algorithm.params, after) * (sizes >= algorithm.params.batch_size)
        if due.max() > self._most_updates:
            due.fill(0)
            self.collect_planned(after, progress, seconds)
            return

        self._totals.fill(0)
        done = self.steps.run(0, len(after), seconds)
        progress.step = after.item(done - 1)
        self._learner.check()
        if len(trained := np.flatnonzero(due[:done])):
            self._log(trained, after[trained], progress.learned)

    def _log(self, turns: Steps, steps: Steps, learned: dict[str, list[float]]) -> None:
        """Adds the metrics that `train_if_due` would have given at those steps."""
        loss, mean_q = self._totals[turns].T / self._due[turns]
        epsilon, learning_rate = self.algorithm.epsilon(steps), self.algorithm.learning_rate(steps)
        metrics = {"loss": loss, "mean_q": mean_q, "epsilon": epsilon, "learning_rate": learning_rate}
        for name, values in metrics.items():
            learned[name] += np.broadcast_to(values, len(steps)).tolist()
        set_learning_rate(self._learner.optimizer, learned["learning_rate"][-1])
