"""The table of algorithms. It names each implementation, so reading it imports no torch."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import cast

from pydantic import create_model

from rlboard.errors import InvalidInput, summarise
from rlboard.spec import model_params, params, presets, search_spaces
from rlboard.spec.env_names import closest_pattern
from rlboard.spec.models import DEFAULT_MODEL, MODELS, ModelInputs
from rlboard.spec.params import Params
from rlboard.spec.presets import Preset
from rlboard.spec.run import RunSpec
from rlboard.spec.search_spaces import SearchSpace
from rlboard.spec.spaces import ACTION_DISTRIBUTIONS
from rlboard.spec.sweep import Space, SweepSpec
from rlboard.spec.validation import Checked, unknown

ENTRY_POINT_GROUP = "rlboard.algorithms"


@dataclass(frozen=True)
class AlgorithmEntry:
    """One algorithm, built-in or from a plug-in: its class, its parameters, and what it can train."""

    title: str
    implementation: str
    """`module:Class`, which only workers import."""
    params: type[Params] = Params
    action_spaces: Collection[str] = ("discrete",)
    presets: dict[str, Preset] = field(default_factory=dict)
    """The presets for `mlp`, by environment. In an id, `*` stands for any text."""
    models: Collection[str] = (DEFAULT_MODEL,)
    params_by_inputs: dict[ModelInputs, type[Params]] = field(default_factory=dict)
    """What takes the place of `params` when the model reads sequences, images or grids."""
    model_presets: dict[str, dict[str, Preset]] = field(default_factory=dict)
    """The presets for other models, by model and then by environment."""
    needs_bounds: bool = False
    """Whether its actions are squashed into the space's bounds, which must then be finite."""
    takes_masks: bool = False
    """Whether it honours action masks. Its `act` then takes `masks`, and its `learn` takes `next_masks`."""
    takes_turns: bool = False
    """Whether it can train a turn-based game. It must then take each action from the `Outcome`, and skip
    the rows that are `waiting`."""
    search_space: SearchSpace = field(default_factory=dict)
    """What a `tpe` sweep searches if it is given no space, written as in a sweep's spec."""
    search_spaces_by_inputs: dict[ModelInputs, SearchSpace] = field(default_factory=dict)
    """What takes the place of `search_space` when the model reads sequences, images or grids."""

    def params_for(self, model: str) -> type[Params]:
        """The class of a run's parameters: the algorithm's, together with the model's own."""
        if model not in MODELS:
            raise InvalidInput("model", unknown("model", model, self.models))
        entry = MODELS[model]
        params_class = self.params_by_inputs.get(entry.inputs, self.params)
        return _combined(entry.params, params_class) if entry.params else params_class

    def search_space_for(self, model: str) -> Space:
        """The default search space with this model. It is empty if the algorithm declares none."""
        space = self.search_spaces_by_inputs.get(MODELS[model].inputs, self.search_space)
        base = {"env": "", "algorithm": ""}
        return SweepSpec.parse({"method": "tpe", "base": base, "space": space}).space if space else {}

    def presets_for(self, model: str) -> dict[str, Preset]:
        return (self.model_presets | {DEFAULT_MODEL: self.presets}).get(model, {})

    def preset_for(self, model: str, env: str) -> Preset | None:
        """The preset whose id is the environment's, or else the longest that matches it with a `*`."""
        # The presets for DeepMind Control's states, `dmc/*`, would otherwise also match its pixel tasks.
        if not MODELS[model].takes_images and closest_pattern(env, ["dmc/*-pixels-v0"]):
            return None
        found = closest_pattern(env, self.presets_for(model))
        return None if found is None else self.presets_for(model)[found]


@cache
def _combined(models_own: type[Checked], algorithms_own: type[Params]) -> type[Params]:
    name = f"{algorithms_own.__name__}With{models_own.__name__}"
    return cast(type[Params], create_model(name, __base__=(models_own, algorithms_own)))


_HERE = "rlboard.trainer.algorithms"
_ANY_ACTIONS, _ANY_MODEL = ACTION_DISTRIBUTIONS.keys(), MODELS.keys()
_CONTINUOUS_MODELS = (DEFAULT_MODEL, "cnn")

# fmt: off
ALGORITHMS = {
    "dqn": AlgorithmEntry(
        "Deep Q-network", f"{_HERE}.dqn:Dqn", params.DqnParams, ("discrete",), presets.DQN_PRESETS,
        models=_ANY_MODEL, model_presets=presets.DQN_MODEL_PRESETS, takes_masks=True,
        params_by_inputs={
            "sequences": model_params.DqnMemoryParams, "images": model_params.DqnPixelParams,
            "grids": model_params.DqnGridParams,
        },
        takes_turns=True,
        search_space=search_spaces.DQN_SPACE, search_spaces_by_inputs=search_spaces.DQN_SPACES,
    ),
    "ppo": AlgorithmEntry(
        "Proximal policy optimisation", f"{_HERE}.ppo:Ppo", params.PpoParams, _ANY_ACTIONS,
        presets.PPO_PRESETS, models=_ANY_MODEL, model_presets=presets.PPO_MODEL_PRESETS, takes_masks=True,
        params_by_inputs={
            "sequences": model_params.PpoMemoryParams, "images": model_params.PpoPixelParams,
            "grids": model_params.PpoGridParams,
        },
        takes_turns=True,
        search_space=search_spaces.PPO_SPACE, search_spaces_by_inputs=search_spaces.PPO_SPACES,
    ),
    "a2c": AlgorithmEntry(
        "Advantage actor-critic", f"{_HERE}.a2c:A2c", params.A2cParams, _ANY_ACTIONS, presets.A2C_PRESETS,
        models=_ANY_MODEL, model_presets=presets.A2C_MODEL_PRESETS, takes_masks=True,
        params_by_inputs={
            "sequences": model_params.A2cMemoryParams, "images": model_params.A2cPixelParams,
            "grids": model_params.A2cGridParams,
        },
        takes_turns=True,
        search_space=search_spaces.A2C_SPACE, search_spaces_by_inputs=search_spaces.A2C_SPACES,
    ),
    "ddpg": AlgorithmEntry(
        "Deep deterministic policy gradient", f"{_HERE}.ddpg:Ddpg", params.DdpgParams, ("box",),
        presets.DDPG_PRESETS, models=_CONTINUOUS_MODELS, needs_bounds=True,
        search_space=search_spaces.DDPG_SPACE,
    ),
    "td3": AlgorithmEntry(
        "Twin delayed DDPG", f"{_HERE}.td3:Td3", params.Td3Params, ("box",), presets.TD3_PRESETS,
        models=_CONTINUOUS_MODELS, needs_bounds=True, search_space=search_spaces.TD3_SPACE,
    ),
    "sac": AlgorithmEntry(
        "Soft actor-critic", f"{_HERE}.sac:Sac", params.SacParams, ("box",), presets.SAC_PRESETS,
        models=_CONTINUOUS_MODELS, needs_bounds=True, search_space=search_spaces.SAC_SPACE,
    ),
    "tqc": AlgorithmEntry(
        "Truncated quantile critics", f"{_HERE}.tqc:Tqc", params.TqcParams, ("box",), presets.TQC_PRESETS,
        models=_CONTINUOUS_MODELS, needs_bounds=True, search_space=search_spaces.TQC_SPACE,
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
    "tqc": "rlboard.trainer.compiled.tqc:CompiledTqc",
}
"""The `numba` backend's subclass of each algorithm."""
COMPILED_WITH_MEMORY = {
    "dqn": "rlboard.trainer.compiled.memory.dqn:CompiledRecurrentDqn",
    "ppo": "rlboard.trainer.compiled.memory.actor_critic:CompiledRecurrentPpo",
    "a2c": "rlboard.trainer.compiled.memory.actor_critic:CompiledRecurrentA2c",
}
"""What takes its place with a model that reads sequences."""


def compiled_implementation(algorithm: str, model: str) -> str:
    """`module:Class` of a run on the `numba` backend, if `why_not_compiled` has nothing against it."""
    return (COMPILED_WITH_MEMORY if MODELS[model].inputs == "sequences" else COMPILED)[algorithm]


def why_not_compiled(
    algorithm: str, model: str, device: str, action_space: str, chosen: Params | None = None
) -> str | None:
    """Why the `numba` backend cannot train such a run, with the `chosen` parameters, or None if it can."""
    if algorithm not in COMPILED:
        return f"trains only the built-in algorithms, not {algorithm}"
    if not MODELS[model].compiled:
        compiled = ", ".join(name for name, entry in MODELS.items() if entry.compiled)
        return f"trains only {compiled}, not {model}"
    if action_space not in ("discrete", "box", "multi_discrete", "multi_binary"):
        return f"has no kernels for {action_space} actions"
    if chosen and (options := chosen.without_kernels()):
        return f"has no kernels for {' or '.join(options)}"
    return f"runs only on the CPU, not on {device}" if device.startswith("cuda") else None


def _check_presets(found: object, params_class: type[Params]) -> None:
    if not isinstance(found, dict) or not all(isinstance(preset, Preset) for preset in found.values()):
        raise TypeError("its presets should map environments to rlboard.Preset")
    for env, preset in found.items():
        params_class.parse(preset.params, within=f"presets.{env}.params")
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
        params_class = entry.params_for(model)
        base = {"sequences": model_params.Memory, "images": model_params.Pixels}.get(
            MODELS[model].inputs, Params
        )
        if not (issubclass(params_class, Params) and issubclass(params_class, base)):
            raise TypeError(f"its parameters for {model} do not extend rlboard's")
        params_class.parse({}, within="params")
        params_class.model_json_schema()
        for name in entry.search_space_for(model).keys() - params_class.model_fields.keys():
            raise ValueError(f"its search space for {model} names {name}, which is not one of its parameters")
    for model in (DEFAULT_MODEL, *entry.model_presets):
        _check_presets(entry.presets_for(model), entry.params_for(model))
    return entry


@cache
def _plugins() -> dict[str, AlgorithmEntry | str]:
    """Load other packages' algorithms. One that cannot be loaded maps to the reason."""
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
    """The built-in algorithms, and the plug-ins that could be loaded."""
    return ALGORITHMS | {
        name: entry
        for name, entry in _plugins().items()
        if name not in ALGORITHMS and not isinstance(entry, str)
    }


def find_algorithm(name: str) -> AlgorithmEntry:
    """Look an algorithm up. Raises `InvalidInput` if it is unknown, or its plug-in failed to load."""
    found = ALGORITHMS.get(name) or _plugins().get(name) or unknown("algorithm", name, all_algorithms())
    if isinstance(found, str):
        raise InvalidInput("algorithm", found)
    return found
