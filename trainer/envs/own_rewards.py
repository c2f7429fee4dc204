"""An environment's own rewards, from underneath the wrappers that rescale or shape them for learning.

The learner gets the rescaled rewards. Returns are sums of the environment's own, as in Stable-Baselines3,
whose `Monitor` sits inside `VecNormalize`.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import ClipReward

from rlboard.env_factory.properties import wrappers_of
from rlboard.env_factory.wrapping import RewardMeter

_STATISTICS = ("mean", "var", "count")


def _normalizes_rewards(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """Whether it is Gymnasium's `NormalizeReward`, or one of the many copies of it."""
    return "return_rms" in vars(wrapper)


def reward_meter(env: Any) -> RewardMeter | None:
    """The meter of the environment's own rewards, or None if the rewards that it gives are its own.

    One is put under the innermost wrapper that normalises or clips rewards, unless the meter under a spec's
    `wrappers` is further in.
    """
    for wrapper in reversed(wrappers_of(env)):
        if isinstance(wrapper, RewardMeter):
            return wrapper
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
