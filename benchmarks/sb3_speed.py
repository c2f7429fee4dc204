"""Steps for each CPU second on one core, beside Stable-Baselines3 and SBX.

SBX needs pip install sbx-rl, unless --no-sbx leaves it out. TQC's peer is SB3-Contrib's.

Each library runs in a process of its own, with the same environment, network, batch size and number of
updates. rlboard steps the Python environment, so the figures understate a run that has a twin. Metrics are
written, and nothing is evaluated. Rates and ratios are each the median of the rounds. Start-up is imports and
set-up: SBX's includes compiling, while rlboard's kernels are cached.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rlboard
from sb3_contenders import WORKLOADS, Workload, config_of

LIBRARIES = ("rlboard", "stable_baselines3", "sbx")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

Costs = dict[str, Any]


def measure(library: str, name: str) -> Costs:
    command = [sys.executable, Path(__file__).with_name("sb3_contenders.py"), library, name]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    output = subprocess.check_output(command, env=inherited | ONE_THREAD | {"JAX_PLATFORMS": "cpu"})
    print(name, library, output.decode().strip(), file=sys.stderr)
    return json.loads(output.splitlines()[-1])


def matrix_rate() -> float:
    """torch's best, in GFLOP a second, on square matrices of 256."""
    a, b, c = torch.randn(3, 256, 256)
    return 2 * 256**3 * 50 / min(timeit.repeat(lambda: torch.mm(a, b, out=c), number=50, repeat=20)) / 1e9


def bare_microseconds(env_id: str, steps: int = 20_000) -> float:
    """For a step with nothing around it, resets included."""
    env = rlboard.make_env(env_id)
    env.reset(seed=0)
    actions = [
        each.item() if np.ndim(each) == 0 else each
        for each in (env.action_space.sample() for _ in range(steps))
    ]
    started = time.process_time()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return (time.process_time() - started) / steps * 1e6


def flops_of_an_update(workload: Workload) -> float:
    """Between hidden layers. A pass forward, back to the inputs or back to the weights is one product."""
    config = config_of(workload)
    passes = {"dqn": 4, "ppo": 6, "sac": 15, "tqc": 16}[config.algorithm]
    return (
        passes * 2 * config.params["batch_size"] * sum(a * b for a, b in pairwise(config.params["net_arch"]))
    )


def median(rounds: list[dict[str, Costs]], library: str, key: str) -> float:
    return statistics.median(each[library][key] for each in rounds)


def report_speed(results: dict[str, list[dict[str, Costs]]], libraries: tuple[str, ...]) -> bool:
    print("| workload | updates | rlboard | SB3 | SBX | times SB3 | goal | times SBX | start-up of each, s |")
    print("|---" * 9 + "|")
    passed = True
    for name, rounds in results.items():
        [updates] = {each[library]["updates"] for each in rounds for library in libraries}
        times = {
            peer: statistics.median(each["rlboard"]["rate"] / each[peer]["rate"] for each in rounds)
            for peer in libraries[1:]
        }
        sb3, floor = times["stable_baselines3"], WORKLOADS[name].floor
        passed &= sb3 >= floor and min(times.values()) > 1
        rates = " | ".join(
            f"{median(rounds, library, 'rate'):,.0f}" if library in libraries else "" for library in LIBRARIES
        )
        sbx = f"{times['sbx']:.1f}" if "sbx" in times else ""
        starts = ", ".join(f"{median(rounds, library, 'start_up'):.1f}" for library in libraries)
        print(f"| {name} | {updates:,} | {rates} | {sb3:.1f} | {floor} | {sbx} | {starts} |")
    return passed


def report_phases(results: dict[str, list[dict[str, Costs]]]) -> None:
    print("\n| workload | environment | bare step | acting | learning | writing | GFLOP/s in learning |")
    print("|---" * 7 + "|")
    for name, rounds in results.items():
        workload, ours = WORKLOADS[name], [each["rlboard"] for each in rounds]
        seconds = {key: statistics.median(each["phases"][key] for each in ours) for key in ours[0]["phases"]}
        cells = [
            1e6 * seconds[key] / (workload.steps - workload.warm)
            for key in ("environment", "acting", "learning", "writing")
        ]
        cells.insert(1, bare_microseconds(workload.spec["env"]))
        rate = flops_of_an_update(workload) * ours[0]["updates"] / seconds["learning"] / 1e9
        print(f"| {name} | {' | '.join(f'{each:,.1f}' for each in cells)} | {rate:.0f} |")
    print(f"\ntorch.mm reaches {matrix_rate():.0f} GFLOP/s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of a workload's name, such as TQC")
    parser.add_argument("--no-sbx", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    libraries = LIBRARIES[:-1] if options.no_sbx else LIBRARIES
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    # So that start-up is that of an installation which has compiled its kernels.
    subprocess.run([sys.executable, "-m", "rlboard.trainer.kernels.everything"], check=True)
    results = {
        name: [{library: measure(library, name) for library in libraries} for _ in range(options.rounds)]
        for name in WORKLOADS
        if options.only in name
    }
    passed = report_speed(results, libraries)
    report_phases(results)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
