"""An environment's own rewards, from underneath the wrappers that rescale them for learning.

The learner gets the rescaled rewards. Returns are sums of the environment's own, as in Stable-Baselines3,
whose `Monitor` sits inside `VecNormalize`.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import ClipReward

from rlboard.env_factory.properties import as_reward, wrappers_of

_STATISTICS = ("mean", "var", "count")


def _normalizes_rewards(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """Whether it is Gymnasium's `NormalizeReward`, or one of the many copies of it."""
    return "return_rms" in vars(wrapper)


class RewardMeter(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A wrapper that adds up the rewards that pass through it."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._total += as_reward(result[1])
        return result

    def take(self) -> float:
        """The sum since the last call, which may span several steps under a wrapper that skips frames."""
        total, self._total = self._total, 0.0
        return total


def reward_meter(env: Any) -> RewardMeter | None:
    """Put a meter under the innermost wrapper that normalises or clips rewards. None if there is none."""
    for wrapper in reversed(wrappers_of(env)):
        if _normalizes_rewards(wrapper) or isinstance(wrapper, ClipReward):
            if not isinstance(wrapper.env, RewardMeter):
                wrapper.env = RewardMeter(wrapper.env)
            return wrapper.env
    return None


def reward_statistics(env: Any) -> list[dict[str, Any]]:
    """The running statistics of each wrapper that normalises rewards, for a full checkpoint."""
    saved = []
    for wrapper in filter(_normalizes_rewards, wrappers_of(env)):
        fields = vars(wrapper)
        statistics = {name: getattr(fields["return_rms"], name) for name in _STATISTICS}
        statistics["discounted_reward"] = fields.get("discounted_reward", 0.0)
        saved.append({name: np.asarray(value).tolist() for name, value in statistics.items()})
    return saved


def restore_reward_statistics(env: Any, saved: list[dict[str, Any]]) -> None:
    for wrapper, statistics in zip(filter(_normalizes_rewards, wrappers_of(env)), saved, strict=False):
        fields = vars(wrapper)
        fields["discounted_reward"] = np.array(statistics["discounted_reward"])
        for name in _STATISTICS:
            setattr(fields["return_rms"], name, np.array(statistics[name]))
