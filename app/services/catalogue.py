"""What can be run."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rlboard.app.services.probe import EnvProbe
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.presets import Preset
from rlboard.spec.run import RunSpec


@dataclass(frozen=True)
class AlgorithmInfo:
    name: str
    title: str
    action_spaces: tuple[str, ...]
    models: tuple[str, ...]
    params: dict[str, dict[str, Any]]
    """Each parameter's JSON schema: its type, range, default and description."""
    presets: dict[str, Preset]


@dataclass(frozen=True)
class EnvInfo:
    id: str
    max_episode_steps: int | None
    reward_threshold: float | None
    presets: list[str]
    """The algorithms that have tuned parameters for it."""


@cache
def algorithms() -> list[AlgorithmInfo]:
    return [
        AlgorithmInfo(
            name,
            entry.title,
            entry.action_spaces,
            entry.models,
            entry.params.model_json_schema()["properties"],
            entry.presets,
        )
        for name, entry in ALGORITHMS.items()
    ]


def environments(probe: EnvProbe) -> list[EnvInfo]:
    return [
        EnvInfo(**env, presets=[name for name, entry in ALGORITHMS.items() if env["id"] in entry.presets])
        for env in probe.registered()
    ]


def demo_specs() -> list[RunSpec]:
    """A small real comparison: PPO as tuned, PPO with a learning rate far too low, and DQN."""
    base = {"env": "CartPole-v1", "steps": 50_000, "seeds": [0, 1, 2], "tags": ["demo"]}
    variants = (
        {"algorithm": "ppo", "name": "tuned PPO"},
        {"algorithm": "ppo", "name": "timid PPO", "params": {"learning_rate": 1e-5}},
        {"algorithm": "dqn", "name": "tuned DQN"},
    )
    return [RunSpec.parse(base | variant) for variant in variants]
