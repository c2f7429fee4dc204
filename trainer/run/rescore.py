"""Scoring a finished run's best weights, or a baseline, on another task, for a queued evaluation."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from rlboard.errors import RlboardError
from rlboard.rundir.atomic import write_bytes
from rlboard.rundir.checkpoints import checkpoint_path
from rlboard.rundir.evaluations import PLAN, Plan, read_plan, write_played
from rlboard.rundir.layout import METRICS
from rlboard.rundir.status import update_status
from rlboard.spec.measures import RETURN
from rlboard.spec.run import RunConfig
from rlboard.trainer import liveness
from rlboard.trainer.baseline import baseline_player
from rlboard.trainer.envs.episodes import Player
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.playing.policy import load_policy
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.run.state import WorkerHooks
from rlboard.usercode.data_files import file_digest


def _player(run_folder: Path, plan: Plan, config: RunConfig) -> Player:
    if config.baseline:
        return baseline_player(config)
    path = checkpoint_path(run_folder, plan.step)
    if file_digest(path) != plan.sha256:
        raise RlboardError(f"the weights of step {plan.step:,} are damaged or gone")
    return load_policy(path)


def score_again(folder: Path, config: RunConfig, should_stop: Callable[[], bool], hooks: WorkerHooks) -> None:
    """Play the evaluation in `folder`, whose config has the task as its test, and write the results there.

    It saves nothing on the way, so one that is interrupted starts again.
    """
    plan = read_plan(folder)
    if plan is None:
        raise RlboardError(f"its {PLAN} is gone")
    hooks.log(f"scoring {config.algorithm} at step {plan.step:,} on {config.env}, as {plan.name}")

    def before_step() -> None:
        liveness.beat()
        if should_stop():
            raise Stopped

    compiled = config.backend != "torch" and config.env_processes == 1
    with closing(Evaluator(config, before_step, compiled=compiled)) as evaluator:
        played = evaluator.test(_player(folder.parent, plan, config))
    if played.score is None:
        longest = max(episode.length for episode in played.episodes)
        advice = "give the task a time limit, with max_episode_steps in env_kwargs"
        raise RlboardError(f"an episode had not ended after {longest:,} steps; {advice}")
    means = {RETURN: played.score, **played.means}
    scores = {f"{plan.name}/{measure}": mean for measure, mean in means.items()}
    hooks.fence()
    write_played(folder, plan, played.episodes)
    row = {"step": plan.last_step, "time": time.time(), **scores}
    write_bytes(folder / METRICS, msgspec.json.encode(row) + b"\n")
    update_status(folder, warnings=list(evaluator.info_keys.warnings()))
