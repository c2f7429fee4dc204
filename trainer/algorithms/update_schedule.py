"""When an off-policy algorithm trains, and how many gradient steps it then takes."""

from typing import Any

from rlboard.spec.params import OffPolicyParams


def _updates_of_round(params: OffPolicyParams, start: Any, end: Any) -> Any:
    """The gradient steps for what was collected between two counts. Fractions of `utd` carry over."""
    if params.utd is not None:
        # The nudge keeps 0.1 * 30 from rounding down.
        return (params.utd * end + 1e-6) // 1 - (params.utd * start + 1e-6) // 1
    return end - start if params.gradient_steps == -1 else params.gradient_steps


def updates_due(params: OffPolicyParams, step: Any) -> Any:
    """The gradient steps to take now that the count has reached `step`, where `train_freq` is in steps."""
    is_due = (step // params.n_envs % params.train_freq == 0) & (step >= params.learning_starts)
    return is_due * _updates_of_round(params, step - params.n_envs * params.train_freq, step)


class EpisodeRounds:
    """Takes the place of `updates_due` where `train_freq` is in episodes, of the run's one environment."""

    STATE_FIELDS = ("episodes", "steps")

    def __init__(self, params: OffPolicyParams) -> None:
        self._params = params
        self.episodes = self.steps = 0
        """What has been collected since the last round."""

    def count_step(self, has_ended: bool, step: int) -> int:
        """Returns the gradient steps to take now that the count has reached `step`."""
        self.episodes += has_ended
        self.steps += 1
        if not has_ended or self.episodes < self._params.train_freq:
            return 0
        updates = int(_updates_of_round(self._params, step - self.steps, step))
        self.episodes = self.steps = 0
        return updates if step >= self._params.learning_starts else 0
