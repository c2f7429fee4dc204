"""What training adds to each step of a user's Python environment, which itself costs 10 us a step.

PPO trains on eight copies through the real loop. After each round of steps, eight bare copies, with no
wrapper at all, take as many steps in the same process. So both sides meet the same machine, however it
drifts, and the figures are medians over those pairs.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import numpy as np
import torch

from rlboard.env_factory.inspection import inspect_here
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer.run.loop import TrainingLoop, train

ENV_ID = "StepOverhead-v0"
ENV_MICROSECONDS = 10.0
COPIES = 8
EPISODE_STEPS = 200
STEPS_A_ROUND = 1600
GOAL_MICROSECONDS = 3.0


class BusyEnv(gymnasium.Env[Any, Any]):
    """Returns a new array and a number in `info`, and spins on the clock for the rest of its 10 us.

    A fixed amount of arithmetic would not do: its cost drifts by more than all that is to be measured.
    """

    def __init__(self, continuous: bool = False) -> None:
        self.observation_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,)) if continuous else gymnasium.spaces.Discrete(2)
        self._x = 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._x = self.np_random.random()
        return np.full(4, self._x, np.float32), {}

    def step(self, action: Any) -> Any:
        done_at = time.perf_counter() + ENV_MICROSECONDS / 1e6
        self._x = x = 3.9 * self._x * (1.0 - self._x)
        result = np.array((x, -x, x * x, 0.5), np.float32), x, False, False, {"cost": x}
        while time.perf_counter() < done_at:
            pass
        return result


def _bare_microseconds(envs: list[BusyEnv]) -> float:
    """The processor time of one step, with its share of the resets, over a round."""
    started = time.thread_time()
    for _ in range(STEPS_A_ROUND // (COPIES * EPISODE_STEPS)):
        for env in envs:
            env.reset()
        for _ in range(EPISODE_STEPS):
            for env in envs:
                env.step(0)
    return (time.thread_time() - started) / STEPS_A_ROUND * 1e6


def measure_step_overhead(rounds: int = 60, continuous: bool = False, **params: Any) -> dict[str, float]:
    """Microseconds of processor time for each step of one copy. `params` are PPO's.

    `overhead_us` is all that the loop does between two updates, less the bare environment: acting, stepping,
    storing the step, and the loop's own clocks and locks. `storing_us` is the part of it that the run's own
    timings give to learning, and `stepping_and_acting_us` is the rest.
    """
    torch.set_num_threads(1)
    if ENV_ID not in gymnasium.registry:
        gymnasium.register(ENV_ID, BusyEnv, max_episode_steps=EPISODE_STEPS)
    bare_envs = [BusyEnv() for _ in range(COPIES)]
    # One rollout spans the run, so that no update falls into a round but the last, which is left out.
    steps = (rounds + 2) * STEPS_A_ROUND
    spec = {
        "env": ENV_ID,
        "env_kwargs": {"continuous": continuous},
        "algorithm": "ppo",
        "steps": steps,
        "log_every": STEPS_A_ROUND,
        "params": {"n_envs": COPIES, "n_steps": steps // COPIES, "n_epochs": 1, **params},
        "evaluation": {"every": 0, "validation_episodes": 1, "test_episodes": 0},
    }
    [config] = resolve(RunSpec.parse(spec), inspect_here)
    act_step_learn = TrainingLoop._act_step_learn
    spent = {"all": 0.0, "storing": 0.0}
    samples: list[tuple[float, float, float]] = []

    def timed(loop: TrainingLoop, until: int) -> None:
        phases = loop._run.timings.seconds
        learning, started = phases["learning"], time.thread_time()
        act_step_learn(loop, until)
        spent["all"] += time.thread_time() - started
        spent["storing"] += phases["learning"] - learning

    def end_round(step: int, row: Any) -> None:
        if step % STEPS_A_ROUND:
            # A row is also written whenever the weights are saved.
            return
        whole, storing = (spent[part] / STEPS_A_ROUND * 1e6 for part in ("all", "storing"))
        bare = _bare_microseconds(bare_envs)
        samples.append((bare, whole - bare, storing))
        spent.update(all=0.0, storing=0.0)

    with tempfile.TemporaryDirectory() as folder, patch.object(TrainingLoop, "_act_step_learn", timed):
        Path(folder, "config.json").write_text(config.model_dump_json())
        train(Path(folder), config, report=end_round)
    bare, overhead, storing = map(statistics.median, zip(*samples[1:-1], strict=True))
    return {
        "environment_us": round(bare, 2),
        "overhead_us": round(overhead, 2),
        "storing_us": round(storing, 2),
        "stepping_and_acting_us": round(overhead - storing, 2),
    }


if __name__ == "__main__":
    results = {
        "discrete": measure_step_overhead(),
        "continuous": measure_step_overhead(continuous=True),
        "normalised": measure_step_overhead(normalize_observations=True, normalize_rewards=True),
    }
    print(json.dumps(results, indent=2))
    raise SystemExit(results["discrete"]["stepping_and_acting_us"] >= GOAL_MICROSECONDS)
