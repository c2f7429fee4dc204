"""Steps a second of PPO with 1 to 8 `env_processes`, on eight copies of a slow and of a quick environment.

The slow one is a CartPole that sleeps for 2 ms in each step. A figure includes learning, and is the median of
three runs. It fails unless all runs give the same weights, and eight processes are five times as fast as one
on the slow one.
"""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from gymnasium.envs.classic_control import CartPoleEnv

from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer.run.loop import train

PROCESSES = (1, 2, 4, 8)
ROUNDS = 3
STEPS = 4096
WARM_UP_STEPS = 1024
REQUIRED_GAIN = 5


class SlowCartPole(CartPoleEnv):
    """CartPole that sleeps in each step, as an environment does that waits for a simulator."""

    def __init__(self, seconds: float = 0.0) -> None:
        super().__init__()
        self._seconds = seconds

    def step(self, action: Any) -> Any:
        if self._seconds:
            time.sleep(self._seconds)
        return super().step(action)


def measure(seconds: float, processes: int) -> tuple[float, bytes]:
    """Train once. Returns the steps a second after the first rollout, with learning, and the last weights."""
    spec = {
        "env": "env_processes:SlowCartPole",
        "env_kwargs": {"seconds": seconds},
        "algorithm": "ppo",
        "steps": STEPS,
        "log_every": WARM_UP_STEPS,
        "params": {"n_envs": 8, "n_steps": 128},
        "evaluation": {"every": 0, "validation_episodes": 1, "test_episodes": 0},
        "env_processes": processes,
    }
    [config] = resolve(RunSpec.parse(spec), inspect_here)
    times: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").write_text(json.dumps(config.model_dump(mode="json")))
        train(folder, config, report=lambda step, row: times.update({step: time.perf_counter()}))
        weights = (folder / "checkpoints" / "latest.safetensors").read_bytes()
    return (STEPS - WARM_UP_STEPS) / (times[STEPS] - times[WARM_UP_STEPS]), weights


def compare(seconds: float) -> tuple[dict[int, float], bool]:
    """The median speed of each number of processes, and whether all runs gave the same weights."""
    speeds: dict[int, list[float]] = {processes: [] for processes in PROCESSES}
    all_weights = set()
    for _ in range(ROUNDS):
        for processes in PROCESSES:
            speed, weights = measure(seconds, processes)
            speeds[processes].append(speed)
            all_weights.add(weights)
    return {count: statistics.median(each) for count, each in speeds.items()}, len(all_weights) == 1


def main() -> None:
    torch.set_num_threads(1)
    print(f"load before: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores\n")
    print(f"| a step sleeps | {' | '.join(map(str, PROCESSES))} | 8 against 1 | same weights |")
    print("|---" * (len(PROCESSES) + 3) + "|")
    is_met = True
    for seconds in (0.002, 0.0):
        speeds, is_same = compare(seconds)
        gain, cells = speeds[8] / speeds[1], " | ".join(f"{speed:,.0f}" for speed in speeds.values())
        print(f"| {1000 * seconds:g} ms | {cells} | {gain:.2f} | {'yes' if is_same else 'no'} |", flush=True)
        is_met &= is_same and (gain >= REQUIRED_GAIN or not seconds)
    print(f"\nload after: {os.getloadavg()[0]:.1f}")
    if not is_met:
        raise SystemExit(f"eight processes should give the same weights, {REQUIRED_GAIN} times as fast")


if __name__ == "__main__":
    main()
