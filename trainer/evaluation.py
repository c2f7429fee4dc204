"""Scoring a policy on whole episodes."""

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from rlboard.env_factory.properties import players_of, time_limit
from rlboard.env_factory.runs import env_maker
from rlboard.errors import RlboardError
from rlboard.spec.metrics import pct_oracle
from rlboard.spec.run import RunConfig
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch
from rlboard.trainer.envs.episodes import Episode, Player
from rlboard.trainer.seeding import Stream, own_random_state, seed_globals, stream_seed
from rlboard.usercode.data_files import check_data

MIN_STEP_LIMIT = 10_000
"""Without some limit, a policy that walks into a wall would play one episode for ever."""
_TIMES_LONGEST_TRAINING_EPISODE = 4


class MeanReturn(NamedTuple):
    """The mean return of some episodes. It is a `score` only if all of them ended."""

    so_far: float
    """The mean over the steps that were played. It ranks checkpoints even if an episode was cut."""
    is_cut: bool

    @property
    def score(self) -> float | None:
        return None if self.is_cut else self.so_far


class Oracle:
    """A player that asks the environment for the right action."""

    def __init__(self, env: Any) -> None:
        self._env = env.unwrapped

    @staticmethod
    def exists(env: Any) -> bool:
        """Whether the environment offers one. Some can tell only once they have been reset."""
        return not players_of(env) and callable(getattr(env.unwrapped, "oracle_action", None))

    def reset(self) -> None:
        pass

    def act(self, observation: Any, player: Any = None) -> Any:
        return self._env.oracle_action()


def play(
    policy: Player,
    env: Any,
    episodes: int,
    seed: int,
    before_step: Callable[[], None] = lambda: None,
    step_limit: int = MIN_STEP_LIMIT,
) -> Iterator[Episode]:
    """Play whole episodes. Episode i is reset with `seed + i`.

    An episode is cut at `step_limit`, or at the environment's own time limit if that is longer. The global
    generators get the episode's seed too, or in an environment that draws from them, an episode would
    depend on how the policy had played those before it.
    """
    limit = max(step_limit, time_limit(env) or 0)
    batch = make_env_batch(EnvSetup(lambda: env))
    for episode_seed in range(seed, seed + episodes):
        seed_globals(episode_seed)
        policy.reset()
        yield batch.play_episode(policy, episode_seed, limit, before_step)


@contextmanager
def _noting_errors(occasion: str) -> Iterator[None]:
    """Add a note to any error of the block, saying when it happened."""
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
        before_step: Callable[[], None],
        longest_training_episode: Callable[[], int] = lambda: 0,
    ) -> None:
        self._config, self.before_step = config, before_step
        self._longest_training_episode = longest_training_episode
        self._evaluation_env: Any = None
        self._has_oracle = False
        self._oracle_returns: dict[tuple[Stream, int], float | None] = {}
        self.cut_short = False
        """Whether any episode has been cut at the step limit."""

    def mean_return(
        self, policy: Player, stream: Stream, episodes: int, held_out: bool = False
    ) -> MeanReturn:
        """Play the stream's episodes. With `held_out`, the environment is made with `test_env_kwargs`."""
        return self._play(lambda env: policy, stream, episodes, held_out)

    def against_oracle(self, agent_return: float, stream: Stream, episodes: int) -> dict[str, float | None]:
        """Metrics that compare the latest `mean_return` with an oracle's on the same episodes, if any."""
        if not self._has_oracle:
            return {}
        if (stream, episodes) not in self._oracle_returns:
            played = self._play(Oracle, stream, episodes, held_out=stream is Stream.TEST)
            self._oracle_returns[stream, episodes] = played.score
        oracle = self._oracle_returns[stream, episodes]
        return {"oracle_return": oracle, "pct_oracle": pct_oracle(agent_return, oracle)}

    def close(self) -> None:
        if self._evaluation_env is not None:
            self._evaluation_env.close()

    def _first_seed(self, stream: Stream) -> int:
        """The seed of the stream's first episode.

        Validation and test episodes are the same for all runs, so that their weights can be compared.
        Evaluation episodes follow the run's seed, so that an interval over seeds allows for their luck too.
        The members of a population share them, or one's lucky draw would win every round.
        """
        if stream is not Stream.EVALUATION:
            return stream_seed(0, stream)
        sweep = self._config.sweep
        member = sweep.member if sweep and sweep.interval else 0
        return stream_seed((self._config.seed - member) % 2**32, stream)

    def _make_env(self, seed: int, held_out: bool = False) -> Any:
        config = self._config
        changes = config.evaluation.test_env_kwargs if held_out else None
        check_data(config.code)
        with own_random_state(seed):
            return env_maker(config, changes)()

    def _occasion(self, stream: Stream, held_out: bool) -> str:
        """The words by which an error says which of a run's environments it came from."""
        if stream is not Stream.TEST:
            return stream.name.lower()
        if held_out and self._config.evaluation.test_env_kwargs is not None:
            return "the held-out test, with evaluation.test_env_kwargs"
        return "the test"

    def _play(
        self, make_player: Callable[[Any], Player], stream: Stream, episodes: int, held_out: bool
    ) -> MeanReturn:
        seed = self._first_seed(stream)
        limit = max(MIN_STEP_LIMIT, _TIMES_LONGEST_TRAINING_EPISODE * self._longest_training_episode())
        occasion = self._occasion(stream, held_out)
        with _noting_errors(occasion), ExitStack() as stack:
            if stream is Stream.EVALUATION:
                if self._evaluation_env is None:
                    self._evaluation_env = self._make_env(seed)
                env = self._evaluation_env
            else:
                # A new one, since an environment may carry state, such as the next day, between episodes.
                env = stack.enter_context(closing(self._make_env(seed, held_out)))
            with own_random_state(seed):
                played = list(play(make_player(env), env, episodes, seed, self.before_step, limit))
            self._has_oracle = Oracle.exists(env)
        if not all(math.isfinite(episode.score) for episode in played):
            raise RlboardError(f"{self._config.env} gave a reward that is not finite during {occasion}")
        is_cut = any(episode.is_cut for episode in played)
        self.cut_short |= is_cut
        return MeanReturn(statistics.fmean(episode.score for episode in played), is_cut)
