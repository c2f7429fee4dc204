"""Turning a spec into one complete `RunConfig` for each seed: defaults, preset, and checks of what fits."""

import platform
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import rlboard
from rlboard.credentials import HIDDEN, hidden_fields
from rlboard.errors import InvalidInput
from rlboard.spec.action_bounds import is_unbounded, rescaling_matters, suits_standard_normal
from rlboard.spec.algorithms import (
    AlgorithmEntry,
    all_algorithms,
    find_algorithm,
    plugin_modules,
    why_not_compiled,
)
from rlboard.spec.changes import check_schedule
from rlboard.spec.env_names import default_model
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.evaluation_rules import settled_evaluation, settled_stop
from rlboard.spec.frames import why_no_image
from rlboard.spec.games import check_turns
from rlboard.spec.grids import arrangement_of, why_no_grid
from rlboard.spec.limits import expected_gpu_mb, expected_memory_mb
from rlboard.spec.masks import with_action_masks
from rlboard.spec.model_params import Layers, layers_as_net_arch
from rlboard.spec.models import MODELS
from rlboard.spec.params import SAC_SDE_OPTIONS, OnPolicyParams, Params, SacParams
from rlboard.spec.parsing_params import displaced_by, parse_params
from rlboard.spec.presets import Preset
from rlboard.spec.replay import check_replay
from rlboard.spec.run import Evaluation, RunConfig, RunSpec
from rlboard.spec.schedules import expand_schedules
from rlboard.spec.spaces import SpaceDescription, flat_size
from rlboard.spec.validation import as_spelled, unknown
from rlboard.usercode.fingerprint import with_held_out, with_plugin
from rlboard.usercode.packages import package_versions
from rlboard.usercode.record import Code

DEFAULT_STEPS = 100_000

Inspector = Callable[[EnvSpec, float | None], EnvFacts]
"""Makes an environment under its own trust policy. The number is the run's `resources.env_seconds`."""


def default_interval(steps: int) -> int:
    """Steps between evaluations, or between checkpoints when evaluation is off."""
    return max(1, steps // 20)


def default_log_interval(steps: int) -> int:
    """Steps between rows of metrics."""
    return min(1000, max(1, steps // 200))


@cache
def own_versions() -> dict[str, str]:
    """The versions of rlboard, Python and the packages that every run depends on."""
    packages = {name: version(name) for name in ("torch", "gymnasium", "numpy")}
    with suppress(PackageNotFoundError):
        packages["numba"] = version("numba")
    return {"rlboard": rlboard.__version__, "python": platform.python_version(), **packages}


def _plugin_versions(algorithm: str) -> dict[str, str]:
    modules = plugin_modules(algorithm)
    return package_versions(modules, with_plugin(Code(), modules))


def _check_spaces(spec: RunSpec, algorithm: AlgorithmEntry, facts: EnvFacts) -> None:
    if not flat_size(facts.observation_space):
        kind = facts.observation_space["type"]
        raise InvalidInput("env", f"{spec.env} has {kind} observations, which do not form a fixed vector")
    if MODELS[spec.model].takes_images and (shown := why_no_image(facts.observation_space)):
        needs = "images, a uint8 Box of (height, width), or with channels first or last"
        other = "mlp" if why_no_grid(facts.observation_space) else "cnn"
        raise InvalidInput("model", f"{spec.model} needs {needs}, but {spec.env} has {shown}; use {other}")
    if MODELS[spec.model].takes_grids and (shown := why_no_grid(facts.observation_space)):
        needs = "a grid, a Box of two to four axes, alone or in a Dict or Tuple"
        raise InvalidInput("model", f"{spec.model} needs {needs}, but {spec.env} has {shown}; use mlp")
    space = facts.action_space
    kind = space["type"]
    unbounded = is_unbounded(space)

    def fits(entry: AlgorithmEntry) -> bool:
        return kind in entry.action_spaces and not (unbounded and entry.needs_bounds)

    if not fits(algorithm):
        fitting = [name for name, entry in all_algorithms().items() if fits(entry)]
        advice = f"use {' or '.join(map(repr, fitting))}" if fitting else "no algorithm handles them"
        actions = "continuous (box)" if kind == "box" else kind
        if unbounded:
            actions = f"unbounded {actions}"
        raise InvalidInput(
            "algorithm", f"{spec.algorithm} does not fit the {actions} action space of {spec.env}; {advice}"
        )


def _with_action_scaling(params: Params, env: str, actions: SpaceDescription) -> Params:
    """Decide `rescale_actions`. It stays None where it changes nothing, so that it splits no group."""
    if not isinstance(params, OnPolicyParams):
        return params
    wanted = params.rescale_actions
    if wanted and actions["type"] != "box":
        raise InvalidInput("params.rescale_actions", f"needs continuous actions, which {env} lacks")
    if not rescaling_matters(actions):
        wanted = None
    elif suits_standard_normal(actions):
        wanted = wanted or None
    elif wanted is None:
        wanted = True
    return params.model_copy(update={"rescale_actions": wanted})


def _check_backend(spec: RunSpec, params: Params, facts: EnvFacts) -> None:
    reason = why_not_compiled(spec.algorithm, spec.model, spec.device, facts.action_space["type"], params)
    if spec.backend == "numba" and reason:
        raise InvalidInput("backend", f"numba {reason}; use auto or torch")


def _check_env_processes(spec: RunSpec, params: Params) -> None:
    if spec.env_processes > params.n_envs:
        raise InvalidInput(
            "env_processes",
            f"is {spec.env_processes}, but params.n_envs is {params.n_envs}, and each process needs a copy "
            f"of the environment; use at most {params.n_envs}, or raise params.n_envs",
        )


def _check_wrappers(spec: RunSpec, facts: EnvFacts) -> None:
    if wrapper := facts.observation_normalizer:
        raise InvalidInput(
            "wrappers" if any(wrapper in given.name for given in spec.wrappers) else "env",
            f"{spec.env} is wrapped in {wrapper}, whose running statistics would not be saved with the "
            "weights; remove the wrapper. params.normalize_observations takes its place",
        )


def _check_model(spec: RunSpec, algorithm: AlgorithmEntry) -> None:
    if spec.model in algorithm.models:
        return
    if fitting := [name for name, entry in all_algorithms().items() if spec.model in entry.models]:
        advice = f"{spec.model} goes with {' or '.join(map(repr, fitting))}"
        raise InvalidInput("model", f"{spec.algorithm} takes only {', '.join(algorithm.models)}; {advice}")
    raise InvalidInput("model", unknown("model", spec.model, algorithm.models))


def _resolve_params(spec: RunSpec, params_class: type[Params], preset: Preset) -> Params:
    """Merge the class's defaults, the preset and the spec's own parameters. The later one wins."""
    given, tuned = expand_schedules(spec.params, params_class.model_fields), dict(preset.params)
    if Layers.model_fields.keys().isdisjoint(params_class.model_fields):
        given = layers_as_net_arch(given)
    for name in displaced_by(given):
        tuned.pop(name, None)
    if given.get("ent_coef", "auto") != "auto":
        tuned.pop("ent_coef_init", None)
    if issubclass(params_class, SacParams) and given.get("use_sde") is False:
        tuned = {name: value for name, value in tuned.items() if name not in SAC_SDE_OPTIONS}
    for name in ("augmentation", "augmentation_coef"):
        if name in given and name not in params_class.model_fields:
            cause = f"is for ppo with impala, not {spec.algorithm} with {spec.model}"
            raise InvalidInput(f"params.{name}", cause)
    return parse_params(spec.algorithm, spec.model, tuned | given)


def _check_held_out(
    spec: RunSpec, evaluation: Evaluation, facts: EnvFacts, inspect: Inspector, masked: bool
) -> EnvFacts:
    """Check that the test environment can be made, and that the trained policy will be able to play it."""
    field = "evaluation.test_env_kwargs"
    if spec.evaluation.test_env_kwargs is not None and not evaluation.test_episodes:
        raise InvalidInput(field, "needs evaluation.test_episodes above 0")
    try:
        other = inspect(EnvSpec.of(spec).with_kwargs(evaluation.test_env_kwargs), spec.resources.env_seconds)
    except InvalidInput as error:
        name, cause = error.problems[0]
        argument = name.removeprefix("env_kwargs") if name.startswith("env_kwargs") else ""
        raise InvalidInput(field + argument, cause) from error
    # Bounds of observations may differ, as with another speed limit.
    trained, tested = facts.observation_space, other.observation_space
    if MODELS[spec.model].takes_images:
        same_size = all(tested.get(key) == trained[key] for key in ("shape", "dtype"))
    elif MODELS[spec.model].takes_grids:
        same_size = arrangement_of(tested) == arrangement_of(trained)
    else:
        same_size = flat_size(tested) == flat_size(trained)
    if not same_size or other.action_space != facts.action_space:
        raise InvalidInput(field, "should leave the actions, and the size of observations, as in training")
    if masked and (other.mask_problem or not other.gives_masks):
        raise InvalidInput(field, other.mask_problem or "should leave the action masks, as in training")
    return other


def _check_nothing_hidden(spec: RunSpec) -> None:
    """Refuse the mask of a credential, as in a spec that was copied from a run's page."""
    given = spec.model_dump(include={"params", "env_kwargs", "wrappers", "evaluation"})
    if field := next(hidden_fields(given), None):
        raise InvalidInput(field, f"is a credential, which is shown as {HIDDEN}; give its value again")


def _device(spec: RunSpec) -> str:
    """The run's device. Reserving part of a GPU turns `auto` into `cuda`."""
    for name in ("gpus", "gpu_memory_mb"):
        if getattr(spec.resources, name):
            if spec.device == "cpu":
                raise InvalidInput(f"resources.{name}", "would not be used, since the device is cpu")
            return "cuda" if spec.device == "auto" else spec.device
    return spec.device


def params_as_trained(algorithm: str, model: str, params: dict[str, Any]) -> dict[str, Any]:
    """A stored run's parameters, for training it again. What it left undecided, it trained without."""
    params = params | {"action_masks": bool(params.get("action_masks"))}
    if issubclass(find_algorithm(algorithm).params_for(model), OnPolicyParams):
        return params | {"rescale_actions": bool(params.get("rescale_actions"))}
    return params


def current_code(algorithm: str, facts: EnvFacts, held_out: EnvFacts | None = None) -> Code:
    """The code that a run would train on if it were submitted now."""
    code = with_held_out(facts.code, held_out.code) if held_out else facts.code
    return with_plugin(code, plugin_modules(algorithm))


def with_params_of(config: RunConfig, spec: RunSpec, facts: EnvFacts) -> RunConfig:
    """A resolved run with the spec's parameters laid over its own. No environment is made.

    `spec` is the one that `config` was resolved from, with other `params`.
    """
    params_class = find_algorithm(config.algorithm).params_for(config.model)
    params = _resolve_params(spec, params_class, Preset(config.steps, config.params))
    _check_env_processes(spec, params)
    _check_backend(spec, params, facts)
    params = _settled_params(params, spec, facts)
    return _with_schedule_and_memory(config.model_copy(update={"params": params.model_dump()}), spec, facts)


def _settled_params(params: Params, spec: RunSpec, facts: EnvFacts) -> Params:
    """Check and decide the parameters that depend on the environment."""
    if getattr(params, "first_action_bias", 0) and facts.action_space["type"] != "discrete":
        raise InvalidInput("params.first_action_bias", f"needs discrete actions, which {spec.env} lacks")
    if getattr(params, "use_sde", False) and facts.action_space["type"] != "box":
        raise InvalidInput("params.use_sde", f"needs continuous actions, which {spec.env} lacks")
    if getattr(params, "critic_net_arch", None) == params.net_arch:
        # The same networks as without it, so the same group.
        params = params.model_copy(update={"critic_net_arch": None})
    check_replay(params, spec.env, facts)
    params = _with_action_scaling(params, spec.env, facts.action_space)
    return with_action_masks(params, spec, facts)


def _with_schedule_and_memory(config: RunConfig, spec: RunSpec, facts: EnvFacts) -> RunConfig:
    """Fill in the fields that follow from the run's parameters."""
    memory_mb = spec.resources.memory_mb or expected_memory_mb(config, facts)
    fields = {
        "schedule": check_schedule(config, spec.schedule),
        "resources": spec.resources.model_copy(update={"memory_mb": memory_mb}),
        "expected_gpu_mb": expected_gpu_mb(config, facts),
    }
    return config.model_copy(update=fields)


def resolve(spec: RunSpec, inspect: Inspector) -> list[RunConfig]:
    """Check a spec, and fill it in from the algorithm's defaults and the environment's preset."""
    spec = spec.model_copy(update={"algorithm": as_spelled(spec.algorithm, all_algorithms())})
    _check_nothing_hidden(spec)
    algorithm = find_algorithm(spec.algorithm)
    if "model" not in spec.model_fields_set:
        spec = spec.model_copy(update={"model": default_model(EnvSpec.of(spec))})
    _check_model(spec, algorithm)
    spec = spec.model_copy(update={"device": _device(spec)})
    found = algorithm.preset_for(spec.model, spec.env) if spec.preset else None
    preset = found or Preset(DEFAULT_STEPS, {})
    spec = spec.model_copy(update={"env_kwargs": preset.env_kwargs | spec.env_kwargs})
    params = _resolve_params(spec, algorithm.params_for(spec.model), preset)
    _check_env_processes(spec, params)
    facts = inspect(EnvSpec.of(spec), spec.resources.env_seconds)
    _check_spaces(spec, algorithm, facts)
    check_turns(spec, facts)
    _check_backend(spec, params, facts)
    _check_wrappers(spec, facts)
    params = _settled_params(params, spec, facts)

    steps = spec.steps or preset.steps
    evaluation = Evaluation.parse(preset.evaluation | spec.evaluation.model_dump(exclude_unset=True))
    if evaluation.every is None:
        evaluation = evaluation.model_copy(update={"every": default_interval(steps)})
    evaluation = settled_evaluation(spec, evaluation)
    held_out = None
    if evaluation.test_env_kwargs is not None:
        held_out = _check_held_out(spec, evaluation, facts, inspect, bool(params.action_masks))
    config = RunConfig(
        name=spec.name or f"{spec.algorithm} on {spec.env}",
        env=spec.env,
        algorithm=spec.algorithm,
        model=spec.model,
        seed=0,
        steps=steps,
        params=params.model_dump(),
        env_kwargs=spec.env_kwargs,
        wrappers=spec.wrappers,
        env_processes=spec.env_processes,
        evaluation=evaluation,
        info=spec.info,
        init_from=spec.init_from,
        stop=settled_stop(spec.stop, evaluation),
        log_every=spec.log_every or default_log_interval(steps),
        project=spec.project,
        tags=list(dict.fromkeys(spec.tags)),
        device=spec.device,
        backend=spec.backend,
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions=facts.versions | _plugin_versions(spec.algorithm) | own_versions(),
        code=current_code(spec.algorithm, facts, held_out),
    )
    config = _with_schedule_and_memory(config, spec, facts)
    return [config.model_copy(update={"seed": seed}) for seed in spec.seeds or [spec.seed or 0]]
