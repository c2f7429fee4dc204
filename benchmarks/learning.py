"""Do the presets learn? Trains each of goals.py through a real server, and prints the tables of the docs.

Each goal is measured by the downloaded weights in the Python environment, also where a twin trained them.

python benchmarks/learning.py --data results               everything; runs that are there are not repeated
python benchmarks/learning.py --only Pendulum --no-peer    the goals whose names hold that word

A test has 100 held-out episodes, 1,000 in the cognitive tasks and tic-tac-toe, and 20 on highway-fast. A seed
gives the same run on one kind of processor, and a similar run on another. The presets of tic-tac-toe, the
grids and highway-fast were chosen on other seeds than 0 to 4. Stable-Baselines3 trains with the same
parameters and seeds, and its best weights are chosen and tested on the same episodes.

- Every episode of Empty-8x8 starts alike, so a seed scores either 0 or 100 there.
- Breakout's return levels off within the preset's steps. Longer runs have not been measured.
- PerceptualDecisionMaking's median is at that task's ceiling, with about 2 points of noise.
- Tic-tac-toe is played half on each side. Random play beats itself in 58% of the games that it starts, and in
  29% of the others.
"""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import rlboard
import sb3_peer
from goals import DOOR_KEY, EMPTY, GOALS, RANDOM_EPISODES, SPREAD, TENNIS, Goal, Run, baseline, random_play
from rlboard.env_factory.inspection import inspect_here
from rlboard.processes.cores import usable_cores
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig, RunSpec
from serving import rlboard_server, wait_until

BESIDE_SB3 = {("Acrobot-v1", "a2c"), ("Pendulum-v1", "td3"), ("Pendulum-v1", "sac")}


def spec_of(goal: Goal) -> dict[str, Any]:
    return {"env": goal.env, "algorithm": goal.algorithm, "model": goal.model, **goal.spec}


def config_of(goal: Goal, seed: int) -> RunConfig:
    return resolve(RunSpec.parse(spec_of(goal) | {"seed": seed}), inspect_here)[0]


def find(client: rlboard.Client, config: RunConfig, algorithm: str) -> Run | None:
    """A run with just these settings that has finished, or will."""
    wanted = config.model_dump(include={"model", "seed", "steps"})
    for run in client.runs(env=config.env, algorithm=algorithm):
        same = all(run["params"].get(name) == value for name, value in config.params.items())
        if run["source"] == "rlboard":
            # An option such as `use_her` is stored only where it is used.
            same &= run["params"].keys() <= config.params.keys()
            same &= (run["env_kwargs"], run["evaluation"]) == (
                config.env_kwargs,
                config.evaluation.model_dump(),
            )
        if same and run == run | wanted and run["state"] in ("queued", "running", "finished"):
            return run
    return None


def report_goals(client: rlboard.Client, queued: list[tuple[Goal, list[Run]]]) -> bool:
    print(
        "| environment | algorithm | model | steps | measure | goal | median | each seed |\n"
        + "|---" * 8
        + "|"
    )
    passed = True
    for goal, runs in queued:
        ended = client.wait(runs)
        if failures := [run["error"] for run in ended if run["state"] != "finished"]:
            sys.exit(f"{goal.algorithm} on {goal.env} did not finish: {failures[0]}")
        values = [goal.measure(client, run) for run in ended]
        passed &= goal.is_met(values)
        cells = (
            *(goal.env, goal.algorithm, goal.model, f"{runs[0]['steps']:,}"),
            goal.measure.__name__.replace("_", " ").replace("pct", "%"),
            f"{'under ' * goal.under}{goal.bound:g}{'' if goal.is_met(values) else ', MISSED'}",
            f"{statistics.median(values):.1f}",
            ", ".join(f"{value:.1f}" for value in values),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    return passed


def report_baselines(envs: set[str]) -> bool:
    for env in sorted(envs & {TENNIS, SPREAD}):
        print(f"\n{env}: random play {baseline(env, 'random'):.3f}, scripted {baseline(env, 'scripted'):.3f}")
    for env in sorted(envs & RANDOM_EPISODES.keys()):
        returns = random_play(env)
        error = statistics.stdev(returns) / len(returns) ** 0.5
        print(f"\n{env}: random play {statistics.fmean(returns):.2f}, with a standard error of {error:.2f}")
        if env in (EMPTY, DOOR_KEY):
            print(f"It succeeds in {statistics.fmean(score > 0 for score in returns):.1%} of its episodes")
    return TENNIS not in envs or (baseline(TENNIS, "random") < 0.05 and baseline(TENNIS, "scripted") > 1)


def report_peer(client: rlboard.Client, queued: list[tuple[Goal, list[Run]]], data: Path) -> bool:
    print("\n| environment | algorithm | rlboard | Stable-Baselines3 | difference, with its 95% interval |")
    print("|---" * 5 + "|")
    passed = True
    for goal, ours in queued:
        configs, name = [config_of(goal, run["seed"]) for run in ours], sb3_peer.name_of(goal.algorithm)
        missing = [config for config in configs if not find(client, config, name)]
        with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
            list(pool.map(sb3_peer.train, missing, [data] * len(missing)))
        wait_until(lambda configs=configs, name=name: all(find(client, each, name) for each in configs))
        both = client.wait(ours), client.wait([find(client, config, name) for config in configs])
        result = client.compare(both[0][0]["group"], both[1][0]["group"], score="test")
        passed &= result["high"] is None or result["high"] >= 0
        means = " | ".join(f"{statistics.fmean(run['scores']['test'] for run in runs):.1f}" for runs in both)
        interval = "" if result["low"] is None else f" ({result['low']:.1f} to {result['high']:.1f})"
        print(
            f"| {goal.env} | {goal.algorithm} | {means} | {result['difference']:+.1f}{interval} |", flush=True
        )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--workers", type=int, default=usable_cores(), help="runs that train at once")
    options = parser.parse_args()
    goals = [
        goal
        for goal in GOALS
        if any(word in f"{goal.env} {goal.algorithm} {goal.model}" for word in options.only)
    ]
    with (
        tempfile.TemporaryDirectory() as scratch,
        rlboard_server(data := options.data or Path(scratch), f"--workers={options.workers}") as server,
    ):
        client = rlboard.Client(server.url)

        def run_of(goal: Goal, seed: int) -> Run:
            found = find(client, config_of(goal, seed), goal.algorithm)
            return found or client.submit(spec_of(goal) | {"seed": seed})[0]

        queued = [(goal, [run_of(goal, seed) for seed in options.seeds]) for goal in goals]
        passed = report_goals(client, queued) & report_baselines({goal.env for goal in goals})
        if compared := [each for each in queued if (each[0].env, each[0].algorithm) in BESIDE_SB3]:
            passed &= options.no_peer or report_peer(client, compared, data)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
