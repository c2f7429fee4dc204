"""PBT and PB2 beside random search, for PPO in a deliberately wide space, through a real server.

Each method trains four runs of the same length, from the same four first guesses. A
sweep's score is the test return of the weights that it recommends, which were chosen on other episodes.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import rlboard
from rlboard.app.analytics.stats.confidence_intervals import Sample, mean_interval
from rlboard.processes.cores import usable_cores
from serving import rlboard_server

SIZE = 4
STEPS = {"LunarLander-v3": 200_000, "Pendulum-v1": 200_000}
METHODS = {"random": "random search", "pbt": "PBT", "pb2": "PB2"}
SPACE = {
    "learning_rate": {"log_uniform": [1e-6, 1e-2]},
    "gae_lambda": {"uniform": [0.5, 1]},
    "clip_range": {"uniform": [0.02, 0.6]},
    "ent_coef": {"log_uniform": [1e-5, 0.3]},
    "n_epochs": {"choice": [1, 4, 10]},
}
FIXED = {"n_envs": 4, "n_steps": 250, "batch_size": 100, "normalize_rewards": True}


def spec_of(env: str, method: str, repeat: int, intervals: int) -> dict[str, Any]:
    interval = STEPS[env] // intervals
    base = {"env": env, "algorithm": "ppo", "steps": STEPS[env], "preset": False, "params": FIXED}
    base |= {"seed": repeat * SIZE, "evaluation": {"every": STEPS[env] // 10}}
    size = {"trials": SIZE} if method == "random" else {"population": SIZE, "interval": interval}
    name = f"{method} on {env}, repeat {repeat}" + f", {intervals} intervals" * (method != "random")
    return {"method": method, "base": base, "space": SPACE, "seed": repeat, "name": name, **size}


def score(client: rlboard.Client, sweep: dict[str, Any]) -> float:
    sweep = client.wait_sweep(sweep)
    return float(client.run(sweep["best"])["scores"]["test"])


def with_interval(values: list[float]) -> str:
    low, high = mean_interval(Sample.of(values)) or (float("nan"),) * 2
    return f"{statistics.fmean(values):,.0f} ({low:,.0f} to {high:,.0f})"


def compare(data: Path, envs: list[str], repeats: int, intervals: int, workers: int) -> None:
    with rlboard_server(data, f"--workers={workers}") as server, rlboard.Client(server.url) as client:
        there = {sweep["name"]: sweep for sweep in client.sweeps()}
        specs = {
            (env, method, repeat): spec_of(env, method, repeat, intervals)
            for env in envs
            for repeat in range(repeats)
            for method in METHODS
        }
        sweeps = {key: there.get(spec["name"]) or client.submit_sweep(spec) for key, spec in specs.items()}
        print(
            "| environment | method | test return | above random search | each repeat |\n" + "|---" * 5 + "|"
        )
        for env in envs:
            scores = {each: [score(client, sweeps[env, each, n]) for n in range(repeats)] for each in METHODS}
            for method, own in scores.items():
                gains = [a - b for a, b in zip(own, scores["random"], strict=True)]
                cells = [
                    env,
                    METHODS[method],
                    with_interval(own),
                    with_interval(gains) * (method != "random"),
                ]
                print("|", " | ".join([*cells, ", ".join(f"{each:,.0f}" for each in own)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="Keep the sweeps here. Those that are there are not repeated."
    )
    parser.add_argument("--env", action="append", choices=STEPS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--intervals", type=int, default=10)
    parser.add_argument("--workers", type=int, default=usable_cores())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, envs = options.data or Path(scratch), options.env or list(STEPS)
        compare(data, envs, options.repeats, options.intervals, options.workers)


if __name__ == "__main__":
    main()
