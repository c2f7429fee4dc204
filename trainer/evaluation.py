"""Scoring a policy on whole episodes."""

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple, Protocol

from rlboard.env_factory.make import build_env
from rlboard.env_factory.properties import as_reward, players_of, time_limit
from rlboard.errors import RlboardError
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.metrics import pct_oracle
from rlboard.spec.run import RunConfig
from rlboard.trainer.envs.episodes import add_rewards, finished_players, scorer_of
from rlboard.trainer.envs.own_rewards import reward_meter
from rlboard.trainer.seeding import Stream, own_random_state, seed_globals, stream_seed
from rlboard.usercode.data_files import check_data

LEAST_STEP_LIMIT = 10_000
"""Without some limit, a policy that walks into a wall would play one episode for ever."""
_TIMES_LONGEST_TRAINING_EPISODE = 4


class Player(Protocol):
    def reset(self) -> None: ...

    def act(self, observation: Any, player: Any = None) -> Any: ...


class Episode(NamedTuple):
    score: float
    length: int
    is_cut: bool
    """The environment had not ended it at the step limit, so `score` is only a part of its return."""


class MeanReturn(NamedTuple):
    so_far: float
    """Over the steps that were played. It can choose between checkpoints even if an episode was cut."""
    is_cut: bool

    @property
    def score(self) -> float | None:
        return None if self.is_cut else self.so_far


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


def _play_alone(policy: Player, env: Any, seed: int, steps: Iterator[int]) -> Episode:
    meter = reward_meter(env)
    observation, _ = env.reset(seed=seed)
    total, length = 0.0, 0
    for length in steps:
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
        total += as_reward(reward) if meter is None else meter.take()
        if terminated or truncated:
            return Episode(total, length, is_cut=False)
    return Episode(total, length, is_cut=True)


def _play_all_sides(policy: Player, env: Any, seed: int, steps: Iterator[int]) -> Episode:
    observations, _ = env.reset(seed=seed)
    returns: dict[Any, float] = {}
    # As in training, a player who leaves and comes back starts with a new memory.
    memories: dict[Any, Any] = {}
    finished: set[Any] = set()
    length, ended = 0, False
    for length in steps:
        actions = {each: policy.act(observations[each], memories.get(each, each)) for each in env.agents}
        shown, rewards, terminated, truncated, _ = env.step(actions)
        observations = {**observations, **shown}
        add_rewards(returns, rewards, actions)
        for player in actions:
            if terminated.get(player) or truncated.get(player) or player not in env.agents:
                memories[player] = player, length
        finished = finished_players(env, finished, terminated, truncated)
        if ended := finished.issuperset(env.agents):
            break
    return Episode(scorer_of(env)(returns.values()), length, is_cut=not ended)


def play(
    policy: Player,
    env: Any,
    episodes: int,
    seed: int,
    each_step: Callable[[], None] = lambda: None,
    step_limit: int = LEAST_STEP_LIMIT,
) -> Iterator[Episode]:
    """Episode i is reset with `seed + i`. It is cut at `step_limit`, or at a longer time limit of its own.

    The global generators get that seed too, or in an environment that draws from them, an episode would
    depend on how the policy had played those before it.
    """
    limit = max(step_limit, time_limit(env) or 0)
    play_one = _play_all_sides if players_of(env) else _play_alone

    def steps() -> Iterator[int]:
        for length in range(1, limit + 1):
            each_step()
            yield length

    for episode in range(episodes):
        seed_globals(seed + episode)
        policy.reset()
        yield play_one(policy, env, seed + episode, steps())


@contextmanager
def _naming(occasion: str) -> Iterator[None]:
    """Has a failure say which of a run's environments it came from."""
    try:
        yield
    except Exception as error:
        error.add_note(f"during {occasion}")
        raise


class Evaluator:
    """Scores a run's policies, with environments and random state of its own, so training never changes."""

    STATE_FIELDS = ("cut_short",)

    def __init__(
        self,
        config: RunConfig,
        each_step: Callable[[], None],
        longest_training_episode: Callable[[], int] = lambda: 0,
    ) -> None:
        self._config, self._each_step = config, each_step
        self._longest_training_episode = longest_training_episode
        self._evaluation_env: Any = None
        self._has_oracle = False
        self._oracle_returns: dict[tuple[Stream, int], float | None] = {}
        self.cut_short = False
        """Whether any episode has been cut at the step limit."""

    def mean_return(
        self, policy: Player, stream: Stream, episodes: int, held_out: bool = False
    ) -> MeanReturn:
        """`held_out` plays in the environment that `test_env_kwargs` make."""
        return self._play(lambda env: policy, stream, episodes, held_out)

    def against_oracle(self, agent: float, stream: Stream, episodes: int) -> dict[str, float | None]:
        """For the return that `mean_return` has just given. The oracle, if any, plays the same episodes."""
        if not self._has_oracle:
            return {}
        if (stream, episodes) not in self._oracle_returns:
            played = self._play(Oracle, stream, episodes, held_out=stream is Stream.TEST)
            self._oracle_returns[stream, episodes] = played.score
        oracle = self._oracle_returns[stream, episodes]
        return {"oracle_return": oracle, "pct_oracle": pct_oracle(agent, oracle)}

    def close(self) -> None:
        if self._evaluation_env is not None:
            self._evaluation_env.close()

    def _first_seed(self, stream: Stream) -> int:
        """Validation and test episodes are the same for all runs, so that their weights can be compared.

        Evaluation episodes follow the run's seed, so that an interval over seeds allows for their luck too.
        The members of a population share them, or one's lucky draw would win every round.
        """
        if stream is not Stream.EVALUATION:
            return stream_seed(0, stream)
        place = self._config.sweep
        member = place.member if place and place.interval else 0
        return stream_seed((self._config.seed - member) % 2**32, stream)

    def _make_env(self, seed: int, held_out: bool = False) -> Any:
        config = self._config
        changes = config.evaluation.test_env_kwargs if held_out else None
        check_data(config.code)
        with own_random_state(seed):
            return build_env(EnvSpec.of(config).with_kwargs(changes), UNTRUSTED)

    def _occasion(self, stream: Stream, held_out: bool) -> str:
        if stream is not Stream.TEST:
            return stream.name.lower()
        if held_out and self._config.evaluation.test_env_kwargs is not None:
            return "the held-out test, with evaluation.test_env_kwargs"
        return "the test"

    def _play(
        self, player_in: Callable[[Any], Player], stream: Stream, episodes: int, held_out: bool
    ) -> MeanReturn:
        seed = self._first_seed(stream)
        limit = max(LEAST_STEP_LIMIT, _TIMES_LONGEST_TRAINING_EPISODE * self._longest_training_episode())
        occasion = self._occasion(stream, held_out)
        with _naming(occasion), ExitStack() as stack:
            if stream is Stream.EVALUATION:
                if self._evaluation_env is None:
                    self._evaluation_env = self._make_env(seed)
                env = self._evaluation_env
            else:
                # A new one, since an environment may carry state, such as the next day, between episodes.
                env = stack.enter_context(closing(self._make_env(seed, held_out)))
            with own_random_state(seed):
                played = list(play(player_in(env), env, episodes, seed, self._each_step, limit))
            self._has_oracle = Oracle.exists(env)
        if not all(math.isfinite(episode.score) for episode in played):
            raise RlboardError(f"{self._config.env} gave a reward that is not finite during {occasion}")
        is_cut = any(episode.is_cut for episode in played)
        self.cut_short |= is_cut
        return MeanReturn(statistics.fmean(episode.score for episode in played), is_cut)
