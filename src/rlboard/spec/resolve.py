"""From a spec to one complete configuration for each seed."""

import platform
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import rlboard
from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import ALGORITHMS, find_algorithm
from rlboard.spec.environments import EnvFacts, check_request, inspect_env
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.spaces import flat_size
from rlboard.spec.validation import unknown

DEFAULT_STEPS = 100_000

Inspector = Callable[[str, Mapping[str, Any]], EnvFacts]


def default_interval(steps: int) -> int:
    """Steps between evaluations, or between checkpoints when evaluation is off."""
    return max(1, steps // 20)


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "gymnasium", "numpy")}
    return {"rlboard": rlboard.__version__, "python": platform.python_version(), **packages}


def _check_spaces(spec: RunSpec, facts: EnvFacts) -> None:
    if not flat_size(facts.observation_space):
        kind = facts.observation_space["type"]
        raise InvalidInput("env", f"{spec.env} has {kind} observations, which do not form a fixed vector")
    kind = facts.action_space["type"]
    if kind not in ALGORITHMS[spec.algorithm].action_spaces:
        fitting = [name for name, entry in ALGORITHMS.items() if kind in entry.action_spaces]
        advice = f"use {' or '.join(map(repr, fitting))}" if fitting else "no algorithm handles them"
        actions = "continuous (box)" if kind == "box" else kind
        raise InvalidInput(
            "algorithm", f"{spec.algorithm} does not fit the {actions} action space of {spec.env}; {advice}"
        )


def resolve(spec: RunSpec, inspect: Inspector = inspect_env) -> list[RunConfig]:
    """Checks the spec, and fills it in from the algorithm's defaults and the environment's preset."""
    algorithm = find_algorithm(spec.algorithm)
    if spec.model not in algorithm.models:
        raise InvalidInput("model", unknown("model", spec.model, algorithm.models))
    preset = algorithm.presets.get(spec.env) if spec.preset else None
    params = algorithm.params.parse((preset.params if preset else {}) | spec.params, within="params")
    check_request(spec.env, spec.env_kwargs)
    _check_spaces(spec, inspect(spec.env, spec.env_kwargs))

    steps = spec.steps or (preset.steps if preset else DEFAULT_STEPS)
    evaluation = spec.evaluation
    if evaluation.every is None:
        evaluation = evaluation.model_copy(update={"every": default_interval(steps)})
    created_at = datetime.now(UTC).isoformat(timespec="milliseconds")
    return [
        RunConfig(
            name=spec.name or f"{spec.algorithm} on {spec.env}",
            env=spec.env,
            algorithm=spec.algorithm,
            model=spec.model,
            seed=seed,
            steps=steps,
            params=params.model_dump(),
            env_kwargs=spec.env_kwargs,
            evaluation=evaluation,
            log_every=spec.log_every or min(1000, max(1, steps // 200)),
            tags=list(dict.fromkeys(spec.tags)),
            device=spec.device,
            created_at=created_at,
            versions=_versions(),
        )
        for seed in spec.seeds or [spec.seed or 0]
    ]
