"""The `Collector` of PPO and A2C, which takes a whole rollout on a twin in one call."""

from typing import Any

from rlboard.trainer.algorithms.on_policy import OnPolicy
from rlboard.trainer.compiled.twin_steps import TwinSteps
from rlboard.trainer.run.collector import Counts


class RolloutCollector:
    """`steps` is assembled to act and to store. A turn's number is its step's place in the rollout."""

    def __init__(self, algorithm: OnPolicy[Any], steps: TwinSteps) -> None:
        self._algorithm, self._steps = algorithm, steps

    def collect(self, progress: Counts, until: int, seconds: dict[str, float]) -> None:
        algorithm = self._algorithm
        rollout, n_envs = algorithm.actor_critic.rollout, algorithm.params.n_envs
        start, wanted = rollout.steps, -(-(until - progress.step) // n_envs)
        rollout.steps = self._steps.run(start, min(start + wanted, rollout.n_steps), seconds)
        # Every player of a twin takes part in every step.
        rollout.stored.present[start : rollout.steps] = True
        progress.step += (rollout.steps - start) * n_envs
        if algorithm.ends_rollout(rollout.steps, progress.step):
            for name, value in algorithm.finish_rollout(progress.step).items():
                progress.learned[name].append(value)
