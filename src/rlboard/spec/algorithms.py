"""The table of algorithms. It names each implementation, so reading it imports no torch."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points

from rlboard.errors import InvalidInput, summarise
from rlboard.spec import models, params, presets
from rlboard.spec.env_names import closest_pattern
from rlboard.spec.models import MODELS, PLASTIC_MODELS, with_plasticity
from rlboard.spec.params import Params
from rlboard.spec.presets import Preset
from rlboard.spec.run import RunSpec
from rlboard.spec.spaces import ACTION_DISTRIBUTIONS
from rlboard.spec.validation import unknown

ENTRY_POINT_GROUP = "rlboard.algorithms"


@dataclass(frozen=True)
class AlgorithmEntry:
    title: str
    implementation: str
    """`module:Class`, which only workers import."""
    params: type[Params] = Params
    action_spaces: Collection[str] = ("discrete",)
    presets: dict[str, Preset] = field(default_factory=dict)
    """For `mlp`, by environment. In an id, `*` stands for any text."""
    models: tuple[str, ...] = ("mlp",)
    memory_params: type[Params] | None = None
    memory_presets: dict[str, dict[str, Preset]] = field(default_factory=dict)
    """By model, and then by environment."""
    needs_bounds: bool = False
    """Its actions are squashed into the space's bounds, which must be finite."""
    pixel_params: type[Params] | None = None
    pixel_presets: dict[str, Preset] = field(default_factory=dict)
    """These two are for `impala`."""

    def params_for(self, model: str) -> type[Params]:
        if model == "impala":
            return self.pixel_params or self.params
        if model == "mlp" or self.memory_params is None:
            return self.params
        return with_plasticity(self.memory_params) if model in PLASTIC_MODELS else self.memory_params

    def presets_for(self, model: str) -> dict[str, Preset]:
        return (self.memory_presets | {"mlp": self.presets, "impala": self.pixel_presets}).get(model, {})

    def preset_for(self, model: str, env: str) -> Preset | None:
        # Those for a family's states would otherwise also fit the ids of its pixels.
        if model != "impala" and closest_pattern(env, ["dmc/*-pixels-v0"]):
            return None
        found = closest_pattern(env, self.presets_for(model))
        return None if found is None else self.presets_for(model)[found]


_HERE, _ANY_ACTIONS = "rlboard.trainer.algorithms", ACTION_DISTRIBUTIONS.keys()

# fmt: off
ALGORITHMS = {
    "dqn": AlgorithmEntry(
        "Deep Q-network", f"{_HERE}.dqn:Dqn", params.DqnParams, ("discrete",), presets.DQN_PRESETS,
        MODELS, models.DqnMemoryParams, presets.DQN_MEMORY_PRESETS,
        pixel_params=models.DqnPixelParams, pixel_presets=presets.DQN_PIXEL_PRESETS,
    ),
    "ppo": AlgorithmEntry(
        "Proximal policy optimisation", f"{_HERE}.ppo:Ppo", params.PpoParams, _ANY_ACTIONS,
        presets.PPO_PRESETS, MODELS, models.PpoMemoryParams, presets.PPO_MEMORY_PRESETS,
        pixel_params=models.PpoPixelParams, pixel_presets=presets.PPO_PIXEL_PRESETS,
    ),
    "a2c": AlgorithmEntry(
        "Advantage actor-critic", f"{_HERE}.a2c:A2c", params.A2cParams, _ANY_ACTIONS, presets.A2C_PRESETS,
        MODELS, models.A2cMemoryParams, presets.A2C_MEMORY_PRESETS,
        pixel_params=models.A2cPixelParams, pixel_presets=presets.A2C_PIXEL_PRESETS,
    ),
    "ddpg": AlgorithmEntry(
        "Deep deterministic policy gradient", f"{_HERE}.ddpg:Ddpg", params.DdpgParams, ("box",),
        presets.DDPG_PRESETS, needs_bounds=True,
    ),
    "td3": AlgorithmEntry(
        "Twin delayed DDPG", f"{_HERE}.td3:Td3", params.Td3Params, ("box",), presets.TD3_PRESETS,
        needs_bounds=True,
    ),
    "sac": AlgorithmEntry(
        "Soft actor-critic", f"{_HERE}.sac:Sac", params.SacParams, ("box",), presets.SAC_PRESETS,
        needs_bounds=True,
    ),
}
# fmt: on

COMPILED = {
    "dqn": "rlboard.trainer.compiled.dqn:CompiledDqn",
    "ppo": "rlboard.trainer.compiled.actor_critic:CompiledPpo",
    "a2c": "rlboard.trainer.compiled.actor_critic:CompiledA2c",
    "ddpg": "rlboard.trainer.compiled.continuous:CompiledDdpg",
    "td3": "rlboard.trainer.compiled.continuous:CompiledTd3",
    "sac": "rlboard.trainer.compiled.continuous:CompiledSac",
}
"""The `numba` backend's subclass of each algorithm."""


def why_not_compiled(algorithm: str, model: str, device: str, action_space: str) -> str | None:
    """Why the `numba` backend cannot train such a run, or None if it can."""
    if algorithm not in COMPILED:
        return f"trains only the built-in algorithms, not {algorithm}"
    if model != "mlp":
        return f"trains only mlp, not {model}"
    if action_space not in ("discrete", "box"):
        return f"trains only discrete and box actions, not {action_space}"
    return f"runs only on the CPU, not on {device}" if device.startswith("cuda") else None


def _check_presets(found: object, kind: type[Params]) -> None:
    if not isinstance(found, dict) or not all(isinstance(each, Preset) for each in found.values()):
        raise TypeError("its presets should map environments to rlboard.Preset")
    for env, preset in found.items():
        kind.parse(preset.params, within=f"presets.{env}.params")
        RunSpec.parse({"env": env, "algorithm": "", "steps": preset.steps, "evaluation": preset.evaluation})


def _check_plugin(entry: object) -> AlgorithmEntry:
    if not isinstance(entry, AlgorithmEntry):
        raise TypeError(f"it should be an rlboard.AlgorithmEntry, but is a {type(entry).__name__}")
    if not entry.models or not set(entry.models) <= set(MODELS):
        raise ValueError(f"its models should be among {', '.join(MODELS)}")
    if not entry.action_spaces or not set(entry.action_spaces) <= set(_ANY_ACTIONS):
        raise ValueError(f"its action_spaces should be among {', '.join(_ANY_ACTIONS)}")
    if not (isinstance(entry.title, str) and isinstance(entry.implementation, str)):
        raise TypeError("its title and implementation should be text")
    for model in entry.models:
        kind = entry.params_for(model)
        base = {"mlp": Params, "impala": models.Pixels}.get(model, models.Memory)
        if not (issubclass(kind, Params) and issubclass(kind, base)):
            raise TypeError(f"its parameters for {model} do not extend rlboard's")
        kind.parse({}, within="params")
        kind.model_json_schema()
    for model in ("mlp", "impala", *entry.memory_presets):
        _check_presets(entry.presets_for(model), entry.params_for(model))
    return entry


@cache
def _plugins() -> dict[str, AlgorithmEntry | str]:
    """Other packages' algorithms, or why each could not be loaded."""
    found: dict[str, AlgorithmEntry | str] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            if point.name in ALGORITHMS or point.name in found:
                raise ValueError("another algorithm has that name")
            found[point.name] = _check_plugin(point.load())
        except (Exception, SystemExit) as error:
            problem = f"the plug-in {point.name} ({point.value}) could not be loaded: {summarise(error)}"
            logging.getLogger("rlboard").warning("%s", problem)
            found.setdefault(point.name, problem)
    return found


@cache
def plugin_modules(name: str) -> tuple[str, ...]:
    """The modules that define a plug-in's entry and its implementations. A built-in algorithm has none."""
    if name in ALGORITHMS:
        return ()
    implementation, _, _ = find_algorithm(name).implementation.partition(":")
    return (*(point.module for point in entry_points(group=ENTRY_POINT_GROUP, name=name)), implementation)


def all_algorithms() -> dict[str, AlgorithmEntry]:
    return ALGORITHMS | {
        name: entry
        for name, entry in _plugins().items()
        if name not in ALGORITHMS and not isinstance(entry, str)
    }


def find_algorithm(name: str) -> AlgorithmEntry:
    found = ALGORITHMS.get(name) or _plugins().get(name) or unknown("algorithm", name, all_algorithms())
    if isinstance(found, str):
        raise InvalidInput("algorithm", found)
    return found
