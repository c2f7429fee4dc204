"""Does training from pixels work? Trains through a real server on one core, and prints the tables.

python benchmarks/pixels.py                            everything
python benchmarks/pixels.py starpilot --gif best.gif   one part: harvest, families or starpilot

Harvest trains with each algorithm's preset and seeds 0 to 2, and is tested on 100 episodes. DeepMind Control
and Atari train with PPO and seed 0. Starpilot trains with DrAC under PB2, for under a ten-thousandth of the
papers' steps. Only Harvest and the task without pixels train long enough to learn. It all takes about 8
minutes.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

from PIL import Image

import rlboard
from goals import Run, Scripted
from rlboard.spec.model_params import Augmentation
from rlboard.trainer.evaluation import play
from serving import Started, rlboard_server

HARVEST, STARPILOT = "rlboard/Harvest-v0", "procgen/StarpilotEasy-v0"
ALL_LEVELS = {"num_levels": 0}
HARVEST_GOAL, BALANCE_GOAL = 3, 600
SEEDS = [0, 1, 2]
ONLY_THE_END = {"every": 10**9, "episodes": 1, "validation_episodes": 1}

# The last two are far too short to learn from. They show that it runs, and how fast.
FAMILIES: list[dict[str, Any]] = [
    {"env": "dmc/cartpole-balance-v0", "steps": 200_000, "evaluation": ONLY_THE_END | {"test_episodes": 10}},
    {
        "env": "dmc/cartpole-balance-pixels-v0",
        "steps": 512,
        "env_kwargs": {"effects": False},
        "params": {"n_steps": 256, "n_epochs": 1},
        "evaluation": ONLY_THE_END | {"test_episodes": 2},
    },
    {
        "env": "ALE/Pong-v5",
        "steps": 2048,
        "params": {"n_epochs": 1},
        "evaluation": ONLY_THE_END | {"test_episodes": 1},
    },
]
SWEEP = {
    "method": "pb2",
    "population": 4,
    "interval": 512,
    "burn_in": 0,
    "selection": "truncation",
    "base": {
        "env": STARPILOT,
        "algorithm": "ppo",
        "steps": 2048,
        "params": {"n_envs": 8, "n_steps": 32, "batch_size": 64, "n_epochs": 1},
        "evaluation": {"every": 512, "episodes": 3, "validation_episodes": 3, "test_episodes": 30},
    },
    "space": {
        "augmentation": [each for each in get_args(Augmentation) if each != "none"],
        "augmentation_coef": {"log_uniform": [0.01, 0.5]},
        "learning_rate": {"log_uniform": [1e-4, 1e-3]},
    },
}


def random_return(name: str, episodes: int, kwargs: dict[str, Any] | None = None) -> float:
    with closing(rlboard.make_env(name, kwargs)) as env:
        env.action_space.seed(0)
        player = Scripted(lambda _: env.action_space.sample())
        return statistics.fmean(episode.score for episode in play(player, env, episodes, seed=0))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def listed(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def finished(client: rlboard.Client, runs: list[Any]) -> list[Run]:
    ended = client.wait(runs)
    if failures := [run for run in ended if run["state"] != "finished"]:
        sys.exit(f"{failures[0]['id']} did not finish: {failures[0]['error']}")
    return ended


def last(client: rlboard.Client, run: Run, key: str) -> float:
    return client.metrics(run, key)[key]["value"][-1]


def harvest(client: rlboard.Client) -> bool:
    print_head("algorithm", "steps", "training levels", "unseen levels", "steps a second")
    chance = (listed([random_return(HARVEST, 1000, each)]) for each in ({}, ALL_LEVELS))
    print_row("random play", "", *chance, "")
    passed = True
    for algorithm in ("ppo", "a2c", "dqn"):
        runs = finished(client, client.submit(env=HARVEST, algorithm=algorithm, seeds=SEEDS))
        seen, unseen, speed = (
            [last(client, run, key) for run in runs]
            for key in ("seen_return", "test_return", "steps_per_second")
        )
        passed &= min(unseen) >= HARVEST_GOAL
        print_row(
            algorithm,
            f"{runs[0]['steps']:,}",
            listed(seen),
            listed(unseen),
            f"{statistics.median(speed):,.0f}",
        )
    return passed


def families(client: rlboard.Client) -> bool:
    print_head("environment", "model", "steps", "test return", "random play", "steps a second")
    scores = []
    for spec in FAMILIES:
        [run] = finished(client, client.submit(spec, algorithm="ppo"))
        scores.append(last(client, run, "test_return"))
        chance = random_return(spec["env"], spec["evaluation"]["test_episodes"], spec.get("env_kwargs"))
        speed = f"{last(client, run, 'steps_per_second'):,.0f}"
        print_row(spec["env"], run["model"], f"{run['steps']:,}", f"{scores[-1]:.0f}", f"{chance:.0f}", speed)
    return scores[0] >= BALANCE_GOAL


def starpilot(client: rlboard.Client, gif: Path) -> bool:
    sweep = client.wait_sweep(client.submit_sweep(SWEEP))
    runs = finished(client, sweep["runs"])
    print_head("member", "last augmentation", "training levels", "unseen levels", "gap", "steps a second")
    for member, run in zip(sweep["members"], runs, strict=True):
        name = f"{member['member']}{', the winner' * (member['run'] == sweep['best'])}"
        returns = (listed([member[key]]) for key in ("seen_return", "test_return", "generalisation_gap"))
        print_row(
            name, member["params"]["augmentation"], *returns, f"{last(client, run, 'steps_per_second'):,.0f}"
        )
    chance = (listed([random_return(STARPILOT, 100, each)]) for each in ({}, ALL_LEVELS))
    print_row("random play", "", *chance, "", "")

    print()
    for copy in sweep["lineage"]:
        print(f"step {copy['step']:,}: {copy['member']} copied {copy['donor']}, with {copy['params']}")
    with Image.open(client.video(sweep["best"], gif)) as video:
        print(f"The winner's GIF has {video.n_frames} frames of {video.width} x {video.height}.")
        moves = video.n_frames > 1
    regularised = all(last(client, run, "drac_value_loss") > 0 for run in runs)
    return moves and regularised and bool(sweep["lineage"])


def cpu_seconds(server: Started) -> float:
    """Workers that have ended are counted by their parents."""
    return sum(sum(each.cpu_times()[:4]) for each in server.family())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=("harvest", "families", "starpilot"))
    parser.add_argument("--gif", type=Path, help="where to keep the GIF of Starpilot")
    options, missed = parser.parse_args(), []
    with (
        tempfile.TemporaryDirectory() as scratch,
        rlboard_server(Path(scratch, "data"), "--workers=1") as server,
        rlboard.Client(server.url) as client,
    ):
        gif = options.gif or Path(scratch, "best.gif")
        parts = {"harvest": harvest, "families": families, "starpilot": lambda client: starpilot(client, gif)}
        for name in [options.part] if options.part else parts:
            started, used = time.monotonic(), cpu_seconds(server)
            missed += [name] * (not parts[name](client))
            wall, used = time.monotonic() - started, cpu_seconds(server) - used
            print(f"\n{name} took {wall:.0f} s, and the service {used:.0f} s of processor time", flush=True)
    if missed:
        sys.exit(f"missed its goal: {', '.join(missed)}")


if __name__ == "__main__":
    main()
