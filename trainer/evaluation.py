"""Scoring a policy on whole episodes."""

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from rlboard.errors import RlboardError
from rlboard.spec.environments import make_env, players_of, time_limit
from rlboard.spec.metrics import pct_oracle
from rlboard.spec.run import RunConfig
from rlboard.trainer.envs.episodes import scorer_of
from rlboard.trainer.seeding import Stream, own_random_state, stream_seed

UNLIMITED_EPISODE_STEPS = 10_000
"""Where an environment has no time limit, a policy that walks into a wall would never be scored."""


class Player(Protocol):
    def reset(self) -> None: ...

    def act(self, observation: Any, player: Any = None) -> Any: ...


class Oracle:
    """Asks the environment for the right action."""

    def __init__(self, env: Any) -> None:
        self._env = env.unwrapped

    @staticmethod
    def exists(env: Any) -> bool:
        """Some environments can tell only once they have been reset."""
        return not players_of(env) and callable(getattr(env.unwrapped, "oracle_action", None))

    def reset(self) -> None:
        pass

    def act(self, observation: Any, player: Any = None) -> Any:
        return self._env.oracle_action()


def _play_alone(policy: Player, env: Any, seed: int, steps: Iterator[int]) -> tuple[float, int]:
    observation, _ = env.reset(seed=seed)
    total, length = 0.0, 0
    for length in steps:  # noqa: B007
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total += float(reward)
        if terminated or truncated:
            break
    return total, length


def _play_all_sides(policy: Player, env: Any, seed: int, steps: Iterator[int]) -> tuple[float, int]:
    observations, _ = env.reset(seed=seed)
    returns: dict[Any, float] = {}
    # As in training, a player who leaves and comes back starts with a new memory.
    memories: dict[Any, Any] = {}
    length = 0
    for length in steps:
        actions = {each: policy.act(observations[each], memories.get(each, each)) for each in env.agents}
        observations, rewards, terminated, truncated, _ = env.step(actions)
        for player in actions:
            returns[player] = returns.get(player, 0.0) + float(rewards.get(player, 0))
            if terminated.get(player) or truncated.get(player) or player not in env.agents:
                memories[player] = player, length
        if not env.agents:
            break
    return scorer_of(env)(returns.values()), length


def play(
    policy: Player, env: Any, episodes: int, seed: int, each_step: Callable[[], None] = lambda: None
) -> Iterator[tuple[float, int]]:
    """Yields each episode's score and length. Episode i is reset with `seed + i`."""
    limit = time_limit(env) or UNLIMITED_EPISODE_STEPS
    play_one = _play_all_sides if players_of(env) else _play_alone

    def steps() -> Iterator[int]:
        for length in range(1, limit + 1):
            each_step()
            yield length

    for episode in range(episodes):
        policy.reset()
        yield play_one(policy, env, seed + episode, steps())


class Evaluator:
    """Has its own environment and random state, so that scoring never changes training."""

    STATE_FIELDS = ("cut_short",)

    def __init__(self, config: RunConfig, each_step: Callable[[], None]) -> None:
        self._config, self._each_step = config, each_step
        self._env: Any = None
        self._oracle_returns: dict[tuple[Stream, int], float] = {}
        self.cut_short = False
        """Whether an episode was ended by `UNLIMITED_EPISODE_STEPS`."""

    def mean_return(self, policy: Player, stream: Stream, episodes: int) -> float:
        # The members of a population play the same episodes, or one's lucky draw would win every round.
        place = self._config.sweep
        seed = stream_seed(
            (self._config.seed - (place.member if place and place.interval else 0)) % 2**32, stream
        )
        if self._env is None:
            with own_random_state(seed):
                self._env = make_env(self._config.env, self._config.env_kwargs)
        with own_random_state(seed):
            returns, lengths = zip(*play(policy, self._env, episodes, seed, self._each_step), strict=True)
        self.cut_short |= not time_limit(self._env) and max(lengths) == UNLIMITED_EPISODE_STEPS
        if not all(map(math.isfinite, returns)):
            raise RlboardError(f"{self._config.env} gave a reward that is not finite during evaluation")
        return statistics.fmean(returns)

    def against_oracle(self, agent: float, stream: Stream, episodes: int) -> dict[str, float | None]:
        """For a return that `mean_return` gave. The oracle, if there is one, plays those same episodes."""
        if not Oracle.exists(self._env):
            return {}
        if (stream, episodes) not in self._oracle_returns:
            self._oracle_returns[stream, episodes] = self.mean_return(Oracle(self._env), stream, episodes)
        oracle = self._oracle_returns[stream, episodes]
        return {"oracle_return": oracle, "pct_oracle": pct_oracle(agent, oracle)}

    def held_out(self) -> "Evaluator":
        """Another, for the environment that the run is tested on."""
        config = self._config
        kwargs = config.env_kwargs | (config.evaluation.test_env_kwargs or {})
        return Evaluator(config.model_copy(update={"env_kwargs": kwargs}), self._each_step)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
