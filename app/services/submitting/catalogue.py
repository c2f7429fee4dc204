"""The catalogue of what can be trained: algorithms with their parameters and presets, and environments."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from rlboard.app.services.children.probe import EnvProbe
from rlboard.scripts.resolve import default_steps
from rlboard.scripts.schema import param_schemas
from rlboard.scripts.script import Script, Scripts
from rlboard.spec.algorithms import AlgorithmEntry, all_algorithms
from rlboard.spec.presets import Preset
from rlboard.spec.run import RunSpec


@dataclass(frozen=True)
class ScriptInfo:
    """What a request may give a declared script. Its command is not shown."""

    params: dict[str, dict[str, Any]]
    """Each parameter's JSON schema: its type, default and any choices."""
    takes_seed: bool
    takes_steps: bool
    steps: int | None
    """The steps of a run that names none, if they are known."""
    envs: list[str] | None
    """The only environments that it takes, if its owner has listed them."""


@dataclass(frozen=True)
class AlgorithmInfo:
    """One algorithm, as the API lists it."""

    name: str
    title: str
    action_spaces: tuple[str, ...]
    models: tuple[str, ...]
    model_params: dict[str, dict[str, dict[str, Any]]]
    """For each model, each parameter's JSON schema: its type, range, default and description."""
    model_presets: dict[str, dict[str, Preset]]
    """For each model, the presets by environment."""
    model_spaces: dict[str, dict[str, dict[str, Any]]]
    """For each model, the space that a `tpe` sweep searches by default. It is empty if there is none."""
    script: ScriptInfo | None = None
    """Set for a script, which has no models, presets or default space."""


@dataclass(frozen=True)
class EnvInfo:
    """One environment, as the API lists it."""

    id: str
    max_episode_steps: int | None
    reward_threshold: float | None
    presets: list[str]
    """The algorithms that have tuned parameters for it."""


def _search_space(entry: AlgorithmEntry, model: str) -> dict[str, dict[str, Any]]:
    space = entry.search_space_for(model)
    return {name: dimension.model_dump(mode="json", exclude_none=True) for name, dimension in space.items()}


def _describe(name: str, entry: AlgorithmEntry) -> AlgorithmInfo:
    params = {model: entry.params_for(model).model_json_schema()["properties"] for model in entry.models}
    presets = {model: entry.presets_for(model) for model in entry.models}
    spaces = {model: _search_space(entry, model) for model in entry.models}
    actions = tuple(entry.action_spaces)
    return AlgorithmInfo(name, entry.title, actions, tuple(entry.models), params, presets, spaces)


@cache
def algorithms() -> list[AlgorithmInfo]:
    return [_describe(name, entry) for name, entry in all_algorithms().items()]


def _describe_script(script: Script) -> AlgorithmInfo:
    info = ScriptInfo(
        params=param_schemas(script),
        takes_seed="seed" in script.used,
        takes_steps="steps" in script.used,
        steps=default_steps(script) or None,
        envs=list(map(str, script.choices["env"])) if "env" in script.choices else None,
    )
    return AlgorithmInfo(script.name, script.title or script.name, (), (), {}, {}, {}, info)


def algorithms_and_scripts(scripts: Scripts) -> list[AlgorithmInfo]:
    return [*algorithms(), *map(_describe_script, scripts.values())]


def presets_of(env: str) -> dict[str, dict[str, Preset | None]]:
    """The preset that a run on this environment would start from, by algorithm and then by model."""
    return {
        name: {model: entry.preset_for(model, env) for model in entry.models}
        for name, entry in all_algorithms().items()
    }


@cache
def _tuned_for(env: str) -> tuple[str, ...]:
    return tuple(name for name, by_model in presets_of(env).items() if any(by_model.values()))


def environments(probe: EnvProbe) -> list[EnvInfo]:
    """List the registered environments, and those with a preset that their package registers on demand."""
    tuned = {id_ for info in algorithms() for presets in info.model_presets.values() for id_ in presets}
    unloaded = {"max_episode_steps": None, "reward_threshold": None}
    envs: dict[str, Any] = {id_: {"id": id_, **unloaded} for id_ in tuned if "*" not in id_}
    envs |= {env["id"]: env for env in probe.registered()}
    return [EnvInfo(**env, presets=list(_tuned_for(id_))) for id_, env in sorted(envs.items())]


def demo_specs() -> list[RunSpec]:
    """A small real comparison of PPO's learning rate: as tuned, Stable-Baselines3's default, and far too low.

    The tuned one is much the best, but one of its first three seeds is unlucky. That leaves a tie, which a
    study settles in a look or two. `benchmarks/demo.py` checks this, so run it after changing the trainer.
    """
    base = {"env": "CartPole-v1", "steps": 40_000, "seeds": [0, 1, 2], "tags": ["demo"]}
    variants = (
        {"algorithm": "ppo", "name": "tuned PPO"},
        {"algorithm": "ppo", "name": "slow PPO", "params": {"learning_rate": 3e-4}},
        {"algorithm": "ppo", "name": "timid PPO", "params": {"learning_rate": 1e-5}},
    )
    return [RunSpec.parse(base | variant) for variant in variants]
