"""Trains one workload with one library, in this process, and prints what it cost as JSON."""

import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig, RunSpec


class Workload(NamedTuple):
    spec: dict[str, Any]
    warm: int
    """Steps that count as start-up: enough for every library to have compiled and updated."""
    steps: int
    floor: float
    """The least speed, as a multiple of Stable-Baselines3's."""


def _spec(env: str, algorithm: str, preset: bool, **params: Any) -> dict[str, Any]:
    return {"env": env, "algorithm": algorithm, "preset": preset, "params": params}


POLE = "CartPole-v1"
WORKLOADS = {
    "DQN CartPole, defaults": Workload(_spec(POLE, "dqn", False, target_sync_updates=2500), 1024, 25_600, 15),
    "DQN CartPole, Zoo": Workload(_spec(POLE, "dqn", True), 1536, 9216, 4),
    "PPO CartPole, defaults": Workload(_spec(POLE, "ppo", False), 4096, 18_432, 10),
    "PPO CartPole, Zoo": Workload(_spec(POLE, "ppo", True), 1024, 25_600, 6),
    "SAC Pendulum, defaults": Workload(_spec("Pendulum-v1", "sac", False), 512, 1280, 2.2),
    "TQC Pendulum, defaults": Workload(_spec("Pendulum-v1", "tqc", False), 256, 768, 2),
}


class Mark(NamedTuple):
    cpu: float
    step: int
    updates: int
    phases: dict[str, float]


def config_of(workload: Workload) -> RunConfig:
    """It goes on a little past the last mark, so that no library's end is timed."""
    evaluation = {"every": 10**9, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
    lengths = {"steps": workload.steps + 16, "log_every": 256, "evaluation": evaluation}
    return resolve(RunSpec.parse(workload.spec | lengths), inspect_here)[0]


def with_rlboard(workload: Workload, folder: Path) -> list[Mark]:
    import torch

    from rlboard.trainer.run.loop import TrainingLoop
    from rlboard.trainer.run.resume import start_or_resume
    from rlboard.trainer.run.state import WorkerHooks

    torch.set_flush_denormal(True)
    marks = []

    def report(step: int, row: dict[str, Any]) -> None:
        if step in (workload.warm, workload.steps):
            algorithm: Any = run.agent.algorithm
            optimizer = (getattr(algorithm, "optimizers", None) or [algorithm.actor_critic.optimizer])[0]
            updates = int(next(iter(optimizer.state.values()))["step"])
            phases = {key: value for key, value in row.items() if key.startswith("seconds/")}
            marks.append(Mark(time.process_time(), step, updates, phases))

    with ExitStack() as resources:
        run = start_or_resume(folder, config_of(workload), resources, WorkerHooks(), lambda: None)
        TrainingLoop(run, lambda: False, report).train()
    return marks


def with_peer(workload: Workload, folder: Path, library: str) -> list[Mark]:
    import torch
    from stable_baselines3.common.logger import configure

    import sb3_peer

    torch.set_flush_denormal(True)
    config, marks = config_of(workload), []
    model = sb3_peer.build(config, library)
    model.set_logger(configure(str(folder), ["csv"]))
    # Their PPO counts epochs.
    rollout = config.params["n_envs"] * config.params.get("n_steps", 0)
    each = rollout // config.params["batch_size"] or 1

    def mark(*_: Any) -> bool:
        # It is called before the update that a step leads to, so one step later.
        step = model.num_timesteps - model.n_envs
        if step in (workload.warm, workload.steps):
            marks.append(Mark(time.process_time(), step, model._n_updates * each, {}))
        return step < workload.steps

    model.learn(config.steps, callback=mark)
    return marks


def main(library: str, name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        given = WORKLOADS[name], Path(scratch)
        first, last = with_rlboard(*given) if library == "rlboard" else with_peer(*given, library)
    each_update = (last.cpu - first.cpu) / (last.updates - first.updates)
    rate = (last.step - first.step) / (last.cpu - first.cpu)
    phases = {key.removeprefix("seconds/"): last.phases[key] - value for key, value in first.phases.items()}
    costs = {
        "rate": rate,
        "start_up": first.cpu - first.updates * each_update,
        "updates": last.updates - first.updates,
    }
    print(json.dumps(costs | {"phases": phases}))


if __name__ == "__main__":
    main(*sys.argv[1:])
