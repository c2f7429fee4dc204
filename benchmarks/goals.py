"""What the presets must reach, and how each result is read from a run."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import rlboard
from rlboard.envs.tennis import Tennis, scripted_action
from rlboard.rundir.grants import latest_config
from rlboard.trainer.evaluation import Evaluator, Played, play
from rlboard.trainer.seeding import Stream

Run = dict[str, Any]
Measure = Callable[[rlboard.Client, Run], float]

TENNIS, SPREAD = "rlboard/Tennis-v0", "mpe/simple_spread-v4"
SPREAD_KWARGS = {"N": 2, "continuous_actions": True}
BASELINE_EPISODES = {"random": 1000, "scripted": 100}
EMPTY, DOOR_KEY = "MiniGrid-Empty-8x8-v0", "MiniGrid-DoorKey-5x5-v0"
BREAKOUT, HIGHWAY = "MinAtar/Breakout-v1", "highway-fast-v0"
BIT_FLIPPING = "rlboard/BitFlipping-v0"
RANDOM_EPISODES = {EMPTY: 200, DOOR_KEY: 200, BREAKOUT: 1000, HIGHWAY: 50}


@dataclass
class Scripted:
    choose: Callable[[Any], Any]

    def reset(self) -> None:
        pass

    def act(self, observation: Any, player: Any = None) -> Any:
        return self.choose(observation)


def spread_action(observation: np.ndarray) -> np.ndarray:
    """Two agents take the pairing with the shorter total way, and each steers to its landmark and brakes."""
    velocity, landmarks, other = observation[:2], observation[4:8].reshape(2, 2), observation[8:10]
    ways = np.linalg.norm(landmarks, axis=1) + np.linalg.norm(landmarks[::-1] - other, axis=1)
    x, y = np.clip(4 * landmarks[ways.argmin()] - 1.2 * velocity, -1, 1)
    return np.maximum(0, [0, -x, x, -y, y]).astype(np.float32)


@cache
def baseline(env_id: str, kind: str) -> float:
    """The mean score of `random` or `scripted` play."""
    script, kwargs = (scripted_action, {}) if env_id == TENNIS else (spread_action, SPREAD_KWARGS)
    with closing(rlboard.make_env(env_id, kwargs)) as env:
        space = env.action_space(env.possible_agents[0])
        space.seed(0)
        player = Scripted(script if kind == "scripted" else lambda _: space.sample())
        return statistics.fmean(
            episode.score for episode in play(player, env, BASELINE_EPISODES[kind], seed=0)
        )


def random_play(env_id: str) -> list[float]:
    """The returns of random play in a single-agent environment."""
    with closing(rlboard.make_env(env_id)) as env:
        env.action_space.seed(0)
        player = Scripted(lambda _: env.action_space.sample())
        return [episode.score for episode in play(player, env, RANDOM_EPISODES[env_id], seed=0)]


@contextmanager
def downloaded_test(client: rlboard.Client, run: Run) -> Iterator[tuple[Played, Evaluator]]:
    """Download the best weights, and play the run's test with `load_policy` in the Python environment."""
    config = latest_config(Path(run["path"]))
    with (
        TemporaryDirectory() as folder,
        closing(Evaluator(config, lambda: None, compiled=False)) as evaluator,
    ):
        yield evaluator.test(rlboard.load_policy(client.download(run, folder))), evaluator


def test_return(client: rlboard.Client, run: Run) -> float:
    with downloaded_test(client, run) as (played, _):
        return played.so_far


def pct_of_successes(client: rlboard.Client, run: Run) -> float:
    with downloaded_test(client, run) as (played, _):
        return 100 * played.means["success_rate"]


def pct_of_oracle(client: rlboard.Client, run: Run) -> float:
    with downloaded_test(client, run) as (played, evaluator):
        pct = evaluator.against_oracle(played.so_far, Stream.TEST, len(played.episodes))["pct_oracle"]
    assert pct is not None
    return pct


def pct_of_gap(client: rlboard.Client, run: Run) -> float:
    random, scripted = (baseline(run["env"], kind) for kind in ("random", "scripted"))
    return 100 * (test_return(client, run) - random) / (scripted - random)


def minutes_to_solve(client: rlboard.Client, run: Run) -> float:
    """By the clock, from the start of the run, evaluations included. The weights must solve Tennis too."""
    if run["solved_step"] is None or test_return(client, run) < Tennis.metadata["reward_threshold"]:
        return float("inf")
    where = f"run_id = '{run['id']}' AND step = {run['solved_step']}"
    [[solved_at]] = client.sql(f"SELECT min(time) FROM metrics WHERE {where}")["rows"]
    return (solved_at - datetime.fromisoformat(run["started_at"]).timestamp()) / 60


@dataclass(frozen=True)
class Goal:
    env: str
    algorithm: str
    model: str
    bound: float
    measure: Measure = test_return
    under: bool = False
    share: float = 0.5
    """Of the seeds, that must meet the bound. Half is the median."""
    spec: dict[str, Any] = field(default_factory=dict)

    def is_met(self, values: list[float]) -> bool:
        met = sum(value < self.bound if self.under else value >= self.bound for value in values)
        return met >= self.share * len(values)


ZOO_PENDULUM = {"n_envs": 4, "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}
ZOO_PENDULUM |= {"use_sde": True, "sde_sample_freq": 4}

GOALS = [
    Goal("CartPole-v1", "dqn", "mlp", 475, share=0.8),
    Goal("CartPole-v1", "ppo", "mlp", 475, share=1),
    Goal("CartPole-v1", "a2c", "mlp", 475),
    *(Goal("Acrobot-v1", algorithm, "mlp", -90) for algorithm in ("dqn", "ppo", "a2c")),
    Goal("MountainCar-v0", "dqn", "mlp", -115),
    Goal("LunarLander-v3", "ppo", "mlp", 200),
    *(Goal("Pendulum-v1", algorithm, "mlp", -175) for algorithm in ("ddpg", "td3", "sac", "tqc")),
    Goal("Pendulum-v1", "ppo", "mlp", -230, spec={"preset": False, "steps": 100_000, "params": ZOO_PENDULUM}),
    Goal("rlboard/CartPoleNoVel-v1", "ppo", "lstm", 450),
    Goal("rlboard/CartPoleNoVel-v1", "ppo", "mlp", 200, under=True),
    Goal("rlboard/GoNogo-v0", "a2c", "mpn", 95, pct_of_oracle),
    Goal("rlboard/GoNogo-v0", "a2c", "lstm", 95, pct_of_oracle),
    Goal("rlboard/GoNogo-v0", "a2c", "mpn-frozen", 20, pct_of_oracle, under=True),
    Goal("rlboard/DelayMatchSample-v0", "a2c", "mpn", 90, pct_of_oracle),
    Goal("rlboard/PerceptualDecisionMaking-v0", "a2c", "mpn", 65, pct_of_oracle),
    Goal("neurogym/GoNogo-v0", "a2c", "lstm", 95, pct_of_oracle),
    Goal(TENNIS, "ddpg", "mlp", 15, minutes_to_solve, under=True),
    Goal(SPREAD, "ppo", "mlp", 50, pct_of_gap, spec={"env_kwargs": SPREAD_KWARGS}),
    # Over 90 of the 100 test episodes.
    *(Goal(env, "ppo", "cnn", 91, pct_of_successes) for env in (EMPTY, DOOR_KEY)),
    Goal(BREAKOUT, "ppo", "cnn", 3),
    # Over 800 of the 1,000 test games, half of them on each side.
    Goal("classic/tictactoe-v3", "ppo", "mlp", 80.1, pct_of_successes),
    Goal(HIGHWAY, "dqn", "mlp", 15),
    # With 15 bits. The preset has HER.
    Goal(BIT_FLIPPING, "dqn", "mlp", 90.1, pct_of_successes),
    Goal(BIT_FLIPPING, "dqn", "mlp", 20, pct_of_successes, under=True, spec={"params": {"use_her": False}}),
]
