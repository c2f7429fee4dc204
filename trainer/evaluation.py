"""Scoring a policy on whole episodes."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from rlboard.credentials import without_credentials
from rlboard.env_factory.properties import players_of, time_limit
from rlboard.env_factory.runs import env_maker
from rlboard.errors import RlboardError
from rlboard.rundir.episodes import EpisodeRecord
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.measures import Criterion, InfoRules, Rank
from rlboard.spec.metrics import pct_oracle
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.envs.batch import EnvSetup, make_env_batch
from rlboard.trainer.envs.episodes import Episode, OnStep, Player, reset_for_play
from rlboard.trainer.envs.info_values import InfoKeys, mean_by_key
from rlboard.trainer.envs.twins.catalogue import Twin
from rlboard.trainer.envs.twins.matching import match_twin
from rlboard.trainer.playing.policy import Policy
from rlboard.trainer.seeding import Stream, own_random_state, seed_globals, stream_seed
from rlboard.trainer.twin_evaluation import play_compiled
from rlboard.usercode.data_files import check_data

MIN_STEP_LIMIT = 10_000
"""Without some limit, a policy that walks into a wall would play one episode for ever."""
TIMES_LONGEST_TRAINING_EPISODE = 4


class Played(NamedTuple):
    """Some episodes, and their means. Those are scores only if all of the episodes ended."""

    episodes: list[EpisodeRecord]

    @property
    def is_cut(self) -> bool:
        return any(episode.is_cut for episode in self.episodes)

    @property
    def so_far(self) -> float:
        """The mean return over the steps that were played. It ranks weights even if an episode was cut."""
        return statistics.fmean(episode.score for episode in self.episodes)

    @property
    def score(self) -> float | None:
        return None if self.is_cut else self.so_far

    @property
    def means(self) -> dict[str, float]:
        """The `success_rate`, and the mean of each `info/KEY`."""
        return {} if self.is_cut else mean_by_key(episode.measures for episode in self.episodes)

    def rank(self, criterion: Criterion) -> Rank:
        return criterion.rank(self.so_far, self.means, self.is_cut)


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
    *,
    options: Sequence[dict[str, Any]] | None = None,
    info_rules: InfoRules | None = None,
    on_step: OnStep | None = None,
) -> Iterator[Episode]:
    """Play whole episodes. Episode i is reset with `seed + i`, and with `options[i]` if there are any.

    An episode is cut at `step_limit`, or at the environment's own time limit if that is longer. The global
    generators get the episode's seed too, or in an environment that draws from them, an episode would
    depend on how the policy had played those before it.
    """
    limit = max(step_limit, time_limit(env) or 0)
    batch = make_env_batch(
        EnvSetup(lambda: env, masked=getattr(policy, "masked", False), info_rules=info_rules or {})
    )
    for number, episode_seed in enumerate(range(seed, seed + episodes)):
        seed_globals(episode_seed)
        policy.reset()
        own_options = options[number] if options else None
        yield batch.play_episode(policy, episode_seed, limit, before_step, own_options, on_step)


@contextmanager
def _noting_errors(occasion: str) -> Iterator[None]:
    """Add a note to any error of the block, saying when it happened."""
    try:
        yield
    except Exception as error:
        error.add_note(f"during {occasion}")
        raise


class Evaluator:
    """Scores a run's policies, with environments and random state of its own, so training never changes.

    It needs only a `RunConfig`, and takes any `Player`. So a baseline, a trace or a score on another task
    plays the very episodes of a run's test by calling `test`. With `compiled`, a `Policy` and the oracle play
    in the environment's twin, if it has one.
    """

    STATE_FIELDS = ("cut_short",)

    def __init__(
        self,
        config: RunConfig,
        before_step: Callable[[], None],
        longest_training_episode: Callable[[], int] = lambda: 0,
        info_keys: InfoKeys | None = None,
        compiled: bool = False,
    ) -> None:
        self._compiled = compiled
        self._twins: dict[bool, Twin | None] = {}
        """The twin of the training environment, and under True that of the held-out one."""
        self.info_keys = info_keys or InfoKeys(config.info_rules)
        self._config, self.before_step = config, before_step
        self._longest_training_episode = longest_training_episode
        self._evaluation_env: Any = None
        self._has_oracle = False
        self._oracle_returns: dict[tuple[Stream, int], float | None] = {}
        self.goes_on_after: Callable[[Episode], bool] = lambda episode: True
        """It is told of each episode as that ends, and can end the round there, as a trace does."""
        self.cut_short = False
        """Whether any episode has been cut at the step limit."""

    def play(
        self,
        player: Player,
        stream: Stream,
        episodes: int,
        held_out: bool = False,
        on_step: OnStep | None = None,
    ) -> Played:
        """Play the stream's first episodes. `held_out` applies `test_env_kwargs` and `test_options`."""
        return self._play(lambda env: player, stream, episodes, held_out, on_step)

    def validate(self, player: Player) -> Played:
        """Play the validation episodes."""
        return self.play(player, Stream.VALIDATION, self._config.evaluation.validation_episodes)

    def test(self, player: Player, first: int | None = None, on_step: OnStep | None = None) -> Played:
        """Play the test episodes, or only the `first` few."""
        episodes = self._config.evaluation.test_episodes
        return self.play(player, Stream.TEST, min(first or episodes, episodes), True, on_step)

    def try_test_options(self) -> None:
        """Reset with each of `test_options`, so that a wrong one fails a run at its start and not its end."""
        if not (options := self._config.evaluation.test_options):
            return
        seed = self.first_seed(Stream.TEST)
        with closing(self._make_env(seed, held_out=True)) as env, own_random_state(seed):
            for number, own_options in enumerate(options):
                liveness.beat()
                with _noting_errors(f"a reset with evaluation.test_options.{number}"):
                    reset_for_play(env, seed + number, own_options)

    def against_oracle(self, agent_return: float, stream: Stream, episodes: int) -> dict[str, float | None]:
        """Metrics that compare the latest `play` with an oracle's on the same episodes, if any."""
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

    def first_seed(self, stream: Stream) -> int:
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

    def _play_compiled(
        self, player: Player, env: Any, held_out: bool, seeds: range, limit: int, on_step: OnStep | None
    ) -> Iterator[Episode] | None:
        if not (self._compiled and isinstance(player, Policy | Oracle)):
            return None
        if held_out not in self._twins:
            self._twins[held_out] = match_twin(env, EnvSpec.of_run(self._config)).twin
        twin, policy = self._twins[held_out], player if isinstance(player, Policy) else None
        return play_compiled(twin, policy, env, seeds, limit, self.before_step, on_step) if twin else None

    def _play(
        self,
        make_player: Callable[[Any], Player],
        stream: Stream,
        episodes: int,
        held_out: bool,
        on_step: OnStep | None = None,
    ) -> Played:
        options = self._config.evaluation.test_options if held_out else None
        seed = self.first_seed(stream)
        limit = max(MIN_STEP_LIMIT, TIMES_LONGEST_TRAINING_EPISODE * self._longest_training_episode())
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
                played, player = [], make_player(env)
                seeds = range(seed, seed + episodes)
                in_twin = (
                    None if options else self._play_compiled(player, env, held_out, seeds, limit, on_step)
                )
                for episode in in_twin or play(
                    player,
                    env,
                    episodes,
                    seed,
                    self.before_step,
                    limit,
                    options=options,
                    info_rules=self.info_keys.rules,
                    on_step=on_step,
                ):
                    played.append(episode)
                    if not self.goes_on_after(episode):
                        break
            self._has_oracle = Oracle.exists(env)
        if not all(math.isfinite(episode.score) for episode in played):
            raise RlboardError(f"{self._config.env} gave a reward that is not finite during {occasion}")
        self.cut_short |= any(episode.is_cut for episode in played)
        # All are admitted first, since a key that a later episode shows counts for the earlier ones too.
        values = [self.info_keys.admit(dict(episode.info)) for episode in played]
        return Played(
            [
                EpisodeRecord(
                    seed=seed + number,
                    score=float(episode.score),
                    length=episode.length,
                    options=without_credentials(options[number]) if options else None,
                    is_cut=episode.is_cut,
                    measures=self.info_keys.measures(values[number]),
                )
                for number, episode in enumerate(played)
            ]
        )
