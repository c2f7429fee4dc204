"""Ways to tune beside random search, at equal steps, through a real server. Each sub-command compares some.

A sweep's score is the test return of the weights that it recommends, which were chosen on other episodes.
Within a repeat the methods share their seeds, so differences are paired.

The populations' default rule was designed on Pendulum's repeats 0 to 4. TPE's task and length were chosen on
repeats 0 and 1. The manual reports repeats from 100 on: five for populations, and twelve for TPE. On Pendulum
the best of four random guesses already solves the populations' task.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rlboard
from rlboard.env_factory.inspection import inspect_here
from rlboard.processes.cores import usable_cores
from rlboard.search.tuning_plan import plan_tuning
from rlboard.spec.limits import Limits
from rlboard.spec.sweep import SweepSpec
from rlboard.stats.confidence_intervals import Sample, mean_interval
from serving import rlboard_server

METHODS = {"random": "random search", "tpe": "TPE", "pbt": "PBT", "pb2": "PB2"}
FIRST_HELD_OUT_REPEAT = 100
"""Defaults are tuned on the repeats below this one, and reported on those from it on."""

SpecOf = Callable[[str, str, int], dict[str, Any]]
"""Makes a sweep's spec from the environment, the method and the repeat. Its `name` tells it from the rest."""


def score(client: rlboard.Client, sweep: dict[str, Any]) -> float:
    sweep = client.wait_sweep(sweep)
    return float(client.run(sweep["best"])["scores"]["test"])


def with_interval(values: list[float]) -> str:
    low, high = mean_interval(Sample.of(values)) or (float("nan"),) * 2
    return f"{statistics.fmean(values):,.0f} ({low:,.0f} to {high:,.0f})"


def print_rows(env: str, scores: dict[str, list[float]]) -> None:
    for method, own in scores.items():
        above = ""
        if method != "random" and "random" in scores:
            above = with_interval([a - b for a, b in zip(own, scores["random"], strict=True)])
        cells = [env, METHODS[method], with_interval(own), above, ", ".join(f"{each:,.0f}" for each in own)]
        print("|", " | ".join(cells), "|", flush=True)


@contextmanager
def client_of_new_server(options: argparse.Namespace) -> Iterator[rlboard.Client]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        rlboard_server(options.data or Path(scratch), f"--workers={options.workers}") as server,
        rlboard.Client(server.url) as client,
    ):
        yield client


def compare(options: argparse.Namespace, spec_of: SpecOf) -> None:
    """Run the sweeps that are not in the data folder yet, and print the table."""
    envs, methods = options.env or options.all_envs, options.method or options.all_methods
    repeats = range(options.first_repeat, options.first_repeat + options.repeats)
    specs = {
        (env, method, repeat): spec_of(env, method, repeat)
        for env in envs
        for repeat in repeats
        for method in methods
    }
    with client_of_new_server(options) as client:
        there = {sweep["name"]: sweep for sweep in client.sweeps()}
        sweeps = {key: there.get(spec["name"]) or client.submit_sweep(spec) for key, spec in specs.items()}
        print("| environment | method | test return | above random search | each repeat |")
        print("|---" * 5 + "|")
        for env in envs:
            print_rows(
                env, {each: [score(client, sweeps[env, each, n]) for n in repeats] for each in methods}
            )


def add_options(command: argparse.ArgumentParser, envs: Sequence[str], methods: Sequence[str]) -> None:
    """Add the options that every sub-command has."""
    command.add_argument(
        "--data", type=Path, help="Keep the sweeps here. Those that are there are not repeated."
    )
    command.add_argument("--env", action="append", choices=envs)
    command.add_argument("--method", action="append", choices=methods)
    command.add_argument("--first-repeat", type=int, default=FIRST_HELD_OUT_REPEAT)
    command.add_argument("--repeats", type=int, default=5)
    command.add_argument("--workers", type=int, default=usable_cores())
    command.set_defaults(all_envs=envs, all_methods=methods)


POPULATION = 4
POPULATION_ENVS = ("LunarLander-v3", "Pendulum-v1")
POPULATION_BASE = {
    "algorithm": "ppo",
    "steps": 200_000,
    "preset": False,
    "params": {"n_envs": 4, "n_steps": 250, "batch_size": 100, "normalize_rewards": True},
    "evaluation": {"every": 25_000, "validation_episodes": 10, "test_episodes": 30},
}
POPULATION_SPACE = {
    "learning_rate": {"log_uniform": [1e-6, 1e-2]},
    "gae_lambda": {"uniform": [0.5, 1]},
    "clip_range": {"uniform": [0.02, 0.6]},
    "ent_coef": {"log_uniform": [1e-5, 0.3]},
    "n_epochs": {"choice": [1, 4, 10]},
}


def compare_populations(options: argparse.Namespace) -> None:
    """PBT and PB2, for PPO in a deliberately wide space. Each method trains the same four first guesses."""

    def spec_of(env: str, method: str, repeat: int) -> dict[str, Any]:
        base = POPULATION_BASE | {"env": env, "seed": repeat * POPULATION}
        name = f"{method} on {env}, repeat {repeat}"
        spec = {"method": method, "base": base, "space": POPULATION_SPACE, "seed": repeat, "name": name}
        if method == "random":
            return spec | {"trials": POPULATION}
        if options.interval:
            spec |= {"interval": options.interval, "name": f"{name}, interval {options.interval}"}
        return spec | {"population": POPULATION}

    compare(options, spec_of)


TRIALS = 30
TUNING_BASE = {
    "algorithm": "ppo",
    "steps": 24_000,
    "evaluation": {"every": 12_000, "episodes": 10, "validation_episodes": 10, "test_episodes": 30},
}


def compare_tpe(options: argparse.Namespace) -> None:
    """TPE, in PPO's default space, on trials too short for most settings. The first ten trials are alike."""

    def spec_of(env: str, method: str, repeat: int) -> dict[str, Any]:
        base, name = (
            TUNING_BASE | {"env": env, "seed": repeat},
            f"{method} on {env}, {TRIALS} trials, {repeat}",
        )
        spec = {"method": method, "base": base, "trials": TRIALS, "seed": repeat, "name": name}
        if method == "tpe":
            return spec | {"study": False}
        planned = plan_tuning(
            SweepSpec.parse(spec | {"method": "tpe"}), inspect_here, lambda _: None, Limits()
        )
        return spec | {"space": planned.spec.model_dump(mode="json", exclude_none=True)["space"]}

    compare(options, spec_of)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    populations = commands.add_parser("populations", help=compare_populations.__doc__)
    add_options(populations, POPULATION_ENVS, ("random", "pbt", "pb2"))
    populations.add_argument("--interval", type=int, help="Steps between selections, if not the default.")
    populations.set_defaults(run=compare_populations)

    tpe = commands.add_parser("tpe", help=compare_tpe.__doc__)
    add_options(tpe, ("Pendulum-v1",), ("random", "tpe"))
    tpe.set_defaults(run=compare_tpe)

    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
