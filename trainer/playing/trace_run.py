"""Playing a stored run's test episodes again, in the code that it trained on, and recording their steps.

Training records no steps, so each replayed return is checked against the stored one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rlboard.credentials import credentials_in, without_credentials
from rlboard.errors import RlboardError
from rlboard.rundir.code_copies import importing_copies, missing_copies
from rlboard.rundir.grants import check_allowed, lacks_grant, working_where_submitted
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.env_trust import imports_beside
from rlboard.spec.run import RunConfig
from rlboard.traces import PlayRequest, TracedEpisode
from rlboard.trainer.baseline import baseline_player
from rlboard.trainer.envs.episodes import Episode, Player
from rlboard.trainer.evaluation import TIMES_LONGEST_TRAINING_EPISODE, Evaluator
from rlboard.trainer.playing.policy import load_policy
from rlboard.trainer.playing.trace_recorder import TraceRecorder
from rlboard.trainer.seeding import Stream
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.registrations import import_modules

_WITHOUT_COPIES = "the data folder has no copy of the run's code, so the present code played its episodes"


@contextmanager
def _in_its_own_code(data: DataFolder, config: RunConfig, imports: list[str]) -> Iterator[list[str]]:
    """Inside the block, the run's modules and paths are as in its worker. Yields any warnings."""
    if lacks_grant(data, config):
        raise RlboardError(f"the run names modules or paths, and was not submitted to {data.path}")
    check_allowed(data, config)
    if changed := changed_data(config.code):
        raise RlboardError(f"{changed[0]} has changed or gone since the run was submitted; put it back")
    env, has_copies = EnvSpec.of_run(config), not missing_copies(data, config.code)
    with importing_copies(data, config.code) if has_copies else nullcontext():
        import_modules(imports_beside(env, imports))
        with working_where_submitted(env):
            yield [] if has_copies else [_WITHOUT_COPIES]


class _Replay:
    """Plays the test from its start, since an environment may carry state from one episode to the next.

    It keeps the wanted episodes, and as many others as there is room for, which the next request may want.
    """

    def __init__(self, config: RunConfig, request: PlayRequest) -> None:
        self._config, self._request = config, request
        self._recorder = TraceRecorder(credentials_in(request.config), request.max_values)
        longest = math.ceil(request.longest / TIMES_LONGEST_TRAINING_EPISODE)
        self._evaluator = Evaluator(
            config, self._recorder.before_step, lambda: longest, compiled=request.in_twin
        )
        self._evaluator.goes_on_after = self._keep
        self._wanted, self._kept = set(request.wanted), list[TracedEpisode]()
        self._room_for_wanted = self._room_for_others = request.max_values or math.inf
        self._played, self._last_ended, self._spare_seconds = 0, time.monotonic(), request.spare_seconds

    def play(self, player: Player) -> list[TracedEpisode]:
        episodes = self._request.test_episodes
        self._evaluator.play(player, Stream.TEST, episodes, held_out=True, on_step=self._recorder.on_step)
        return self._kept

    def _keep(self, episode: Episode) -> bool:
        """Take the episode that has just ended. Returns whether to play another."""
        number, options = self._played, self._config.evaluation.test_options
        seed = self._evaluator.first_seed(Stream.TEST) + number
        traced = self._recorder.take(
            number, seed, episode, without_credentials(options[number]) if options else None
        )
        if number in self._wanted:
            if traced is None or traced.values > self._room_for_wanted:
                raise self._too_large(number)
            self._room_for_wanted -= traced.values
            self._kept.append(traced)
        elif traced and traced.values <= self._room_for_others:
            self._room_for_others -= traced.values
            self._kept.append(traced)
        self._played += 1
        now = time.monotonic()
        took, self._last_ended = now - self._last_ended, now
        if self._played <= max(self._wanted):
            return True
        self._spare_seconds -= took
        return self._spare_seconds > took

    def _too_large(self, number: int) -> RlboardError:
        fitted = sum(traced.episode in self._wanted for traced in self._kept)
        advice = f"ask for {fitted} at most, with episodes or episode, or " if fitted else ""
        return RlboardError(
            f"with episode {number} it has over {self._request.max_values:,} values; "
            f"{advice}use rlboard trace --local, which has no limit"
        )


def trace_run(request: PlayRequest, weights: str | None) -> list[TracedEpisode]:
    """Record the wanted test episodes of a run, and perhaps others. A baseline has no `weights`."""
    config = RunConfig.model_validate(request.config)
    with _in_its_own_code(DataFolder(Path(request.data)), config, request.imports) as warnings:
        player = load_policy(weights) if weights else baseline_player(config)
        episodes = _Replay(config, request).play(player)
    for episode in episodes:
        episode.warnings = warnings
    return episodes
