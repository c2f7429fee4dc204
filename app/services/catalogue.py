"""What can be run."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rlboard.app.services.probe import EnvProbe
from rlboard.spec.algorithms import AlgorithmEntry, all_algorithms
from rlboard.spec.presets import Preset
from rlboard.spec.run import RunSpec


@dataclass(frozen=True)
class AlgorithmInfo:
    name: str
    title: str
    action_spaces: tuple[str, ...]
    models: tuple[str, ...]
    model_params: dict[str, dict[str, dict[str, Any]]]
    """For each model, each parameter's JSON schema: its type, range, default and description."""
    model_presets: dict[str, dict[str, Preset]]
    """For each model, the presets by environment."""


@dataclass(frozen=True)
class EnvInfo:
    id: str
    max_episode_steps: int | None
    reward_threshold: float | None
    presets: list[str]
    """The algorithms that have tuned parameters for it."""


def _describe(name: str, entry: AlgorithmEntry) -> AlgorithmInfo:
    params = {model: entry.params_for(model).model_json_schema()["properties"] for model in entry.models}
    presets = {model: entry.presets_for(model) for model in entry.models}
    return AlgorithmInfo(name, entry.title, tuple(entry.action_spaces), tuple(entry.models), params, presets)


@cache
def algorithms() -> list[AlgorithmInfo]:
    return [_describe(name, entry) for name, entry in all_algorithms().items()]


@cache
def _tuned_for(env: str) -> tuple[str, ...]:
    entries = all_algorithms().items()
    return tuple(name for name, entry in entries if any(entry.preset_for(each, env) for each in entry.models))


def environments(probe: EnvProbe) -> list[EnvInfo]:
    """Those with a preset are listed even if their package registers them only on demand."""
    tuned = {id_ for each in algorithms() for presets in each.model_presets.values() for id_ in presets}
    unloaded = {"max_episode_steps": None, "reward_threshold": None}
    envs: dict[str, Any] = {id_: {"id": id_, **unloaded} for id_ in tuned if "*" not in id_}
    envs |= {env["id"]: env for env in probe.registered()}
    return [EnvInfo(**env, presets=list(_tuned_for(id_))) for id_, env in sorted(envs.items())]


def demo_specs() -> list[RunSpec]:
    """A small real comparison: PPO as tuned, PPO with a learning rate far too low, and DQN."""
    base = {"env": "CartPole-v1", "steps": 50_000, "seeds": [0, 1, 2], "tags": ["demo"]}
    variants = (
        {"algorithm": "ppo", "name": "tuned PPO"},
        {"algorithm": "ppo", "name": "timid PPO", "params": {"learning_rate": 1e-5}},
        {"algorithm": "dqn", "name": "tuned DQN"},
    )
    return [RunSpec.parse(base | variant) for variant in variants]
