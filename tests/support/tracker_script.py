"""Pretends to train, and logs with a real tracker: `tracker_script.py TRACKER`, in the folder to write to.

It waits for a line on its input before each point, and before the end of each run.
"""

import csv
import gc
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np

RUNS = [{"env_id": "Maze-v0", "lr": lr, "seed": seed} for lr in (0.1, 1e-05) for seed in (1, 2)]
FAILING = RUNS[-1]
NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}


class Diverged(Exception):
    pass


def curve(config):
    return [(1000 * n, 10 * RUNS.index(config) + n + 0.5) for n in (1, 2, 3)]


def train(config):
    for point in curve(config):
        input()
        yield point
    input()
    if config == FAILING:
        raise Diverged("the loss is not finite")


def with_wandb():
    import wandb

    nowhere = "http://127.0.0.1:9"
    settings = wandb.Settings(
        base_url=nowhere,
        disable_git=True,
        x_disable_machine_info=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_stats_coreweave_metadata_base_url=nowhere,
        x_transaction_log_flush_interval=0.05,
    )
    for config in RUNS:
        with suppress(Diverged), wandb.init(project="mazes", config=config, settings=settings) as run:
            for step, value in train(config):
                more = {"losses": {"value": 1 / step}, "weights": wandb.Histogram(np.arange(9))}
                run.log(
                    {"global_step": step, "episode_return": value, "longer_than_a_page": "x" * 40_000} | more
                )


def with_mlflow(store):
    import mlflow

    mlflow.set_tracking_uri(store)
    mlflow.set_experiment("mazes")
    for config in RUNS:
        with suppress(Diverged), mlflow.start_run():
            mlflow.log_params(config)
            for step, value in train(config):
                mlflow.log_metrics({"episode_return": value, "losses/value": 1 / step}, step)


def _stand_in_for_pkg_resources():
    """Sacred imports it to list what is installed, and setuptools no longer has it."""

    class NoPackages(list):
        by_key = {}

    sys.modules["pkg_resources"] = SimpleNamespace(
        working_set=NoPackages(), resource_filename=lambda package, name: str(files(package) / name)
    )


def with_sacred(as_pymarl):
    if not find_spec("pkg_resources"):
        _stand_in_for_pkg_resources()
    import sacred

    sacred.SETTINGS.HOST_INFO.INCLUDE_CPU_INFO = sacred.SETTINGS.HOST_INFO.INCLUDE_GPU_INFO = False
    experiment = sacred.Experiment("mazes", save_git_info=False)
    experiment.observers.append(sacred.observers.FileStorageObserver("sacred"))
    experiment.add_config(RUNS[0])

    @experiment.main
    def main(_run, _config):
        for step, value in train(dict(_config)):
            if as_pymarl:
                _run.info.setdefault("return_mean_T", []).append(step)
                _run.info.setdefault("return_mean", []).append(np.float64(value))
            else:
                _run.log_scalar("episode_return", value, step)

    for config in RUNS:
        with suppress(Diverged):
            experiment.run(config_updates=config, options={"--beat-interval": "0.1", "--capture": "no"})


def with_hydra():
    import hydra
    from hydra.core.config_store import ConfigStore
    from hydra.core.hydra_config import HydraConfig

    @dataclass
    class Config:
        env_id: str = "Maze-v0"
        lr: float = 0.0
        seed: int = 0

    ConfigStore.instance().store("config", Config)

    @hydra.main(None, "config", version_base="1.3")
    def main(config):
        folder = Path(HydraConfig.get().runtime.output_dir)
        with suppress(Diverged):
            for episode, (step, value) in enumerate(train(dict(config))):
                for name, reward in (("eval.csv", value + 100), ("train.csv", value)):
                    with (folder / name).open("a", newline="") as file:
                        header = [] if episode else [("episode", "episode_reward", "frame")]
                        csv.writer(file).writerows([*header, (episode, reward, step)])

    sys.argv[1:] = ["--multirun", "lr=0.1,1e-05", "seed=1,2"]
    main()


TRACKERS = {
    "wandb": with_wandb,
    "mlruns": lambda: with_mlflow(Path("mlruns").absolute().as_uri()),
    "mlflow.db": lambda: with_mlflow("sqlite:///mlflow.db"),
    "sacred": lambda: with_sacred(as_pymarl=False),
    "pymarl": lambda: with_sacred(as_pymarl=True),
    "hydra": with_hydra,
}


@contextmanager
def running(tracker, folder, home):
    """This script as a process, with none of the user's settings, and with no network but loopback."""
    from clusters import loopback_only

    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "MLFLOW_ALLOW_FILE_STORE": "true"}
    command = [sys.executable, "-P", __file__, tracker]
    with loopback_only():
        process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, cwd=folder, env=variables)
    with process:
        yield process


if __name__ == "__main__":
    os.environ.update(NO_TELEMETRY)
    # Searching what a tracker imports for garbage would take a quarter of this short life.
    gc.disable()
    TRACKERS[sys.argv[1]]()
    gc.freeze()
