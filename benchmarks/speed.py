"""Steps for each CPU second on one core, beside Rejax and the first release. It fails if a goal is missed.

Rejax needs an interpreter with rejax==0.1.3, gymnax==0.0.9 and jax 0.10. The first release is a checkout of
commit aa7bf61.

The two sides of a row are processes on one core, which train the same steps in alternating slices. They have
the same networks, rollouts, batches and epochs, and must make the same number of updates. Rejax has no
schedules, so its learning rate and clip range stay constant. Nothing is evaluated. rlboard writes its metrics
and full checkpoints, and Rejax writes nothing.

The ten seeds are timed by the clock, from the POST to the leaderboard's row, with every evaluation and test.
Each release has a warm server with two slots, and ours is the mean of a time before and a time after the
other's. That needs an idle machine, since our workers give way to other programs. It all takes about three
minutes.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ten_seeds

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
WARM_SLICES = 1
"""Slices that are not timed. By their end every library has compiled all that it uses."""
PYTHON_ENV = "A Python environment, 8 copies"
TEN_SEEDS, TEN_SEEDS_GOAL = "Ten seeds of PPO on CartPole", 3

Totals = dict[str, Any]


class Comparison(NamedTuple):
    spec: dict[str, Any]
    peer: str
    goal: float
    """The least speed, as a multiple of the peer's."""
    slices: int = 13
    slice_steps: int = 8192
    """A whole number of rollouts."""
    log_every: int = 1024
    """About as often as a long run writes a row of metrics by default."""


def _spec(env: str, algorithm: str, preset: bool, model: str = "mlp", **params: Any) -> dict[str, Any]:
    return {"env": env, "algorithm": algorithm, "model": model, "preset": preset, "params": params}


POLE, GO_NOGO = "CartPole-v1", "rlboard/GoNogo-v0"
_WIDE = {"n_envs": 64, "n_steps": 128, "batch_size": 2048, "n_epochs": 4}
_RLTOOLS = {
    "n_envs": 4,
    "n_steps": 1024,
    "batch_size": 256,
    "n_epochs": 2,
    "activation": "relu",
    "gamma": 0.9,
}
_RLTOOLS |= {"normalize_observations": True, "normalize_rewards": True}
_TRIALS = {"slices": 9, "slice_steps": 4000, "log_every": 800}
COMPARISONS = {
    "PPO CartPole, defaults": Comparison(_spec(POLE, "ppo", False), "Rejax", 2),
    "PPO CartPole, Zoo": Comparison(_spec(POLE, "ppo", True), "Rejax", 1.5),
    "PPO CartPole, wide": Comparison(_spec(POLE, "ppo", False, **_WIDE), "Rejax", 1.5, slices=25),
    "DQN CartPole, defaults": Comparison(_spec(POLE, "dqn", False, target_sync_updates=2500), "aa7bf61", 4),
    "PPO Pendulum": Comparison(_spec("Pendulum-v1", "ppo", False, **_RLTOOLS), "aa7bf61", 10),
    "A2C GoNogo, mpn": Comparison(_spec(GO_NOGO, "a2c", True, "mpn"), "aa7bf61", 8, **_TRIALS),
    "A2C GoNogo, lstm": Comparison(_spec(GO_NOGO, "a2c", True, "lstm"), "aa7bf61", 8, **_TRIALS),
}


class Contender:
    """A process of `contenders.py`."""

    def __init__(self, library: str, python: str, variables: dict[str, str]) -> None:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        self._library = library
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("contenders.py"), library],
            env=inherited | ONE_THREAD | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, line: str = "") -> None:
        print(line, file=self.process.stdin, flush=True)

    def train_slice(self, line: str = "") -> Totals:
        self.send(line)
        assert self.process.stdout
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"{self._library} has failed")
        totals: Totals = json.loads(answer)
        return totals


@contextmanager
def on_one_core(core: int | None) -> Iterator[None]:
    """For this process and those that it starts, where the system offers that."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores) if core is None else core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def compare(name: str, ours: Contender, peer: Contender) -> bool:
    """The two train the same steps in alternating slices, so that a machine which drifts favours neither."""
    comparison = COMPARISONS[name]
    our_slices = [ours.train_slice(json.dumps(comparison._asdict()))]
    params = our_slices[0]["params"]
    their_slices = [peer.train_slice(json.dumps(comparison._asdict() | {"params": params}))]
    for _ in range(comparison.slices - 1):
        our_slices.append(ours.train_slice())
        their_slices.append(peer.train_slice())
    ours.send()
    peer.send()

    def timed(slices: list[Totals], key: str) -> Any:
        return slices[-1][key] - slices[WARM_SLICES - 1][key]

    if others := {key for key, value in their_slices[0]["params"].items() if params.get(key) != value}:
        sys.exit(f"{name}: {comparison.peer} has other values of {sorted(others)}")
    for key in ("step", "updates"):
        if timed(our_slices, key) != timed(their_slices, key):
            sys.exit(f"{name}: {key} is {timed(our_slices, key)} here, and {timed(their_slices, key)} there")
    steps, updates = timed(our_slices, "step"), timed(our_slices, "updates")
    rate, their_rate = (steps / timed(slices, "cpu") for slices in (our_slices, their_slices))
    figures = f"{steps:,} | {updates:,} | {rate:,.0f} | {comparison.peer} | {their_rate:,.0f}"
    return report(f"{name} | {figures}", rate / their_rate, comparison.goal)


def report(cells: str, ratio: float, goal: float) -> bool:
    print(f"| {cells} | {ratio:.2f} | {goal}{'' if ratio >= goal else ', MISSED'} |", flush=True)
    return ratio >= goal


def compare_training(names: list[str], options: argparse.Namespace) -> list[bool]:
    starts = {
        "rlboard": (sys.executable, {}),
        "Rejax": (options.rejax_python, {"JAX_PLATFORMS": "cpu", "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0"}),
        "aa7bf61": (sys.executable, {"PYTHONPATH": f"{options.first_release}/src"}),
    }
    with on_one_core(options.core), ExitStack() as processes:
        contenders = {}
        for library in {"rlboard", *(COMPARISONS[name].peer for name in names)}:
            contenders[library] = Contender(library, *starts[library])
            processes.enter_context(contenders[library].process)
        print(
            "| workload | steps | updates | rlboard | peer | the peer's | times | goal |\n" + "|---" * 8 + "|"
        )
        return [compare(name, contenders["rlboard"], contenders[COMPARISONS[name].peer]) for name in names]


def measure_python_environment(core: int | None) -> bool:
    with on_one_core(core):
        from step_overhead import GOAL_MICROSECONDS, measure_step_overhead

        costs = measure_step_overhead()
    passed = costs["stepping_and_acting_us"] < GOAL_MICROSECONDS
    print(
        "\n| us for each step | the environment | storing | stepping and acting | goal |\n" + "|---" * 5 + "|"
    )
    figures = " | ".join(
        f"{costs[f'{part}_us']:.2f}" for part in ("environment", "storing", "stepping_and_acting")
    )
    print(
        f"| {PYTHON_ENV} | {figures} | under {GOAL_MICROSECONDS}{'' if passed else ', MISSED'} |", flush=True
    )
    return passed


def compare_ten_seeds(first_release: Path) -> bool:
    ours, theirs = ten_seeds.beside_release(first_release)
    print("\n| workload | seconds | at aa7bf61 | times | goal |\n" + "|---" * 5 + "|")
    return report(f"{TEN_SEEDS} | {ours:.1f} | {theirs:.1f}", theirs / ours, TEN_SEEDS_GOAL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rejax-python", help="an interpreter that has Rejax")
    parser.add_argument("--first-release", type=Path, help="a checkout of commit aa7bf61")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the workloads' names")
    parser.add_argument("--core", type=int, help="the core to run on; the last by default")
    options = parser.parse_args()
    peers = {name: each.peer for name, each in COMPARISONS.items()} | {PYTHON_ENV: "", TEN_SEEDS: "aa7bf61"}
    every_name = "; ".join(peers)
    peers = {name: peer for name, peer in peers.items() if any(part in name for part in options.only)}
    if not peers:
        parser.error(f"--only matches no workload; they are: {every_name}")
    if "Rejax" in peers.values() and not options.rejax_python:
        parser.error("--rejax-python is needed")
    if "aa7bf61" in peers.values() and not Path(options.first_release or "", "trainer/loop.py").is_file():
        parser.error("--first-release must be a checkout of commit aa7bf61")

    names = [name for name in COMPARISONS if name in peers]
    passed = compare_training(names, options) if names else []
    if PYTHON_ENV in peers:
        passed.append(measure_python_environment(options.core))
    if TEN_SEEDS in peers:
        passed.append(compare_ten_seeds(options.first_release))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
