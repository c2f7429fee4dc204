"""Scoring a policy on whole episodes."""

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import Env

from rlboard.errors import RlboardError
from rlboard.spec.environments import make_env
from rlboard.spec.run import RunConfig
from rlboard.trainer.policy import Policy
from rlboard.trainer.seeding import Stream, own_random_state, stream_seed

UNLIMITED_EPISODE_STEPS = 10_000
"""Where an environment has no time limit, a policy that walks into a wall would never be scored."""


def episode_limit(env: Env[Any, Any]) -> int:
    return (env.spec and env.spec.max_episode_steps) or UNLIMITED_EPISODE_STEPS


def play(
    policy: Policy, env: Env[Any, Any], episodes: int, seed: int, each_step: Callable[[], None] = lambda: None
) -> Iterator[tuple[float, int]]:
    """Yields each episode's return and length. Episode i is reset with `seed + i`."""
    limit = episode_limit(env)
    for episode in range(episodes):
        observation, _ = env.reset(seed=seed + episode)
        policy.reset()
        total, length, ended = 0.0, 0, False
        while not ended:
            each_step()
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total += float(reward)
            length += 1
            ended = terminated or truncated or length >= limit
        yield total, length


class Evaluator:
    """Has its own environment and random state, so that scoring never changes training."""

    def __init__(self, config: RunConfig, each_step: Callable[[], None]) -> None:
        self._config, self._each_step = config, each_step
        self._env: Env[Any, Any] | None = None
        self.cut_short = False
        """Whether an episode was ended by `UNLIMITED_EPISODE_STEPS`."""

    def mean_return(self, policy: Policy, stream: Stream, episodes: int) -> float:
        seed = stream_seed(self._config.seed, stream)
        if self._env is None:
            with own_random_state(seed):
                self._env = make_env(self._config.env, self._config.env_kwargs)
        with own_random_state(seed):
            returns, lengths = zip(*play(policy, self._env, episodes, seed, self._each_step), strict=True)
        unlimited = not (self._env.spec and self._env.spec.max_episode_steps)
        self.cut_short |= unlimited and max(lengths) == UNLIMITED_EPISODE_STEPS
        if not all(map(math.isfinite, returns)):
            raise RlboardError(f"{self._config.env} gave a reward that is not finite during evaluation")
        return statistics.fmean(returns)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
