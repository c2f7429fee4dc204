"""Scoring a baseline: its fixed policy plays the episodes that runs are tested on, and nothing is trained.

A baseline is a run whose `config.json` has `baseline: true`, and whose `algorithm` names the policy. It is
played by the `Evaluator` that tests weights, and writes one row of metrics and its episodes.
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from rlboard.env_factory.fixed_policies import RandomPlay, Rule
from rlboard.env_factory.properties import spaces_of
from rlboard.env_factory.rule_trial import load_rule
from rlboard.env_factory.runs import env_maker
from rlboard.errors import RlboardError
from rlboard.rundir.baselines import write_baseline_episodes
from rlboard.rundir.layout import METRICS
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import update_status
from rlboard.spec.baseline import RANDOM
from rlboard.spec.env_trust import OWNER
from rlboard.spec.measures import RETURN, as_metrics
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.envs.episodes import Player
from rlboard.trainer.evaluation import Evaluator, Played
from rlboard.trainer.run.best_weights import Row
from rlboard.trainer.run.loop import Report, Stopped
from rlboard.trainer.run.state import WorkerHooks
from rlboard.trainer.seeding import Stream, own_random_state


def baseline_player(config: RunConfig) -> Player:
    """The policy of a baseline run. As for `env_maker`, the config must have passed `check_allowed`.

    Call it inside `importing_copies` and `working_where_submitted`, so that the rule is the submitted one.
    """
    masked = bool(config.params.get("action_masks"))
    with own_random_state(0):
        with closing(env_maker(config)()) as env:
            actions = spaces_of(env)[1]
        if config.algorithm == RANDOM:
            return RandomPlay(actions, masked)
        return Rule(config.algorithm, load_rule(config.algorithm, OWNER), actions, masked)


def _metrics(kind: str, played: Played) -> Row:
    if played.score is None:
        advice = "set env_kwargs.max_episode_steps, or PettingZoo's max_cycles, to give the task a time limit"
        raise RlboardError(f"an episode did not end, so the baseline has no score; {advice}")
    return {**as_metrics(kind, {RETURN: played.score, **played.means})}


def score_baseline(
    folder: Path, config: RunConfig, should_stop: Callable[[], bool], report: Report, hooks: WorkerHooks
) -> None:
    """Play the test, and write one row of metrics at step 0. If it is stopped, it starts afresh next time.

    The `eval_` metrics are its level on the curves, so they come from the environment that runs train on.
    """

    def check_stop() -> None:
        liveness.beat()
        if should_stop():
            raise Stopped

    hooks.log(f"scoring {config.algorithm} on {config.env}")
    settings = config.evaluation
    is_held_out = settings.test_env_kwargs is not None or bool(settings.test_options)
    episodes = max(settings.test_episodes, settings.validation_episodes)
    with closing(Evaluator(config, check_stop)) as evaluator:
        tested = evaluator.test(baseline_player(config)) if settings.test_episodes else None
        row = _metrics("test", tested) if tested else {}
        if tested and not is_held_out and episodes == settings.test_episodes:
            row |= _metrics("eval", tested)
        else:
            row |= _metrics("eval", evaluator.play(baseline_player(config), Stream.TEST, episodes))
    hooks.fence()
    if tested:
        write_baseline_episodes(folder, tested.episodes)
    update_status(folder, warnings=list(evaluator.info_keys.warnings()))
    (folder / METRICS).write_bytes(b"")
    with closing(MetricsWriter(folder)) as metrics:
        metrics.write(0, row)
    report(0, row)
