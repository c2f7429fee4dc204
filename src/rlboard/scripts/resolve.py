"""Turning a script's spec into its runs' configs, and refusing by name whatever a script cannot do."""

from collections.abc import Iterator
from datetime import UTC, datetime

import rlboard
from rlboard.credentials import HIDDEN, hidden_fields
from rlboard.errors import InvalidInput
from rlboard.scripts.fingerprint import script_code
from rlboard.scripts.script import Script
from rlboard.spec.resolve import DEFAULT_STEPS
from rlboard.spec.run import Evaluation, RunConfig, RunSpec

Problem = tuple[str, str]

NO_EVALUATION = {"every": 0, "test_episodes": 0}
_MAKES_ITS_ENV = "makes its own environment"
_WHY_NOT = {
    "model": "builds its own networks",
    "preset": "has no presets",
    "schedule": "gets its parameters once, as it starts",
    "env_kwargs": _MAKES_ITS_ENV,
    "wrappers": _MAKES_ITS_ENV,
    "env_processes": _MAKES_ITS_ENV,
    "info": _MAKES_ITS_ENV,
    "resources.env_seconds": _MAKES_ITS_ENV,
    "evaluation": "rlboard does not evaluate",
    "stop": "cannot be stopped early by a rule",
    "init_from": "cannot be given rlboard's weights",
    "log_every": "does its own logging",
    "backend": "does its own training",
}
"""The fields of a spec that mean nothing to a script, each with the end of the sentence that says why."""


def _given_in_vain(spec: RunSpec) -> Iterator[str]:
    """The fields that ask for something which a script would not do. An empty one asks for nothing."""
    given = {
        "model": "model" in spec.model_fields_set,
        "preset": "preset" in spec.model_fields_set and spec.preset,
        "env_processes": spec.env_processes > 1,
        "resources.env_seconds": spec.resources.env_seconds,
        "backend": spec.backend != "auto",
        "stop": spec.stop and spec.stop.model_dump(exclude_none=True),
    }
    for field in ("schedule", "env_kwargs", "wrappers", "info", "init_from", "log_every"):
        given[field] = getattr(spec, field)
    for name, value in spec.evaluation.model_dump(exclude_unset=True, exclude_none=True).items():
        given[f"evaluation.{name}"] = value != NO_EVALUATION.get(name)
    return (field for field, is_given in given.items() if is_given)


def why_no_seeds(script: Script) -> str | None:
    """Why a script cannot be trained on several seeds, or None if it can."""
    if "seed" in script.used:
        return None
    return f"the command of {script.name} has no {{seed}}, so it cannot be told which seed to train on"


def _problems(spec: RunSpec, script: Script) -> Iterator[Problem]:
    for field in _given_in_vain(spec):
        why = _WHY_NOT.get(field) or _WHY_NOT["evaluation"]
        advice = f"; its own parameter is params.{field}" if field in script.params else ""
        yield field, f"cannot go with the script {script.name}, which {why}{advice}"
    if (cause := why_no_seeds(script)) and len(spec.seeds or ()) > 1:
        yield "seeds", f"cannot be several, since {cause}"
    for name in ("gpus", "gpu_memory_mb"):
        if getattr(spec.resources, name) and spec.device == "cpu":
            yield f"resources.{name}", "would not be used, since the device is cpu"
    for field in hidden_fields({"params": spec.params}):
        yield field, f"is a credential, which is shown as {HIDDEN}; give its value again"
    try:
        script.checked_params(spec.env, spec.params)
    except InvalidInput as error:
        yield from error.problems


def default_steps(script: Script) -> int:
    """The steps of a run whose spec gives none. They are 0 if the script does not say."""
    return script.steps or (DEFAULT_STEPS if "steps" in script.used else 0)


def _not_passed(spec: RunSpec, script: Script) -> dict[str, int]:
    asked = {
        "seed": spec.seeds[0] if spec.seeds else spec.seed,
        "steps": None if spec.steps == script.steps else spec.steps,
    }
    return {name: value for name, value in asked.items() if value is not None and name not in script.used}


def _device(spec: RunSpec) -> str:
    """rlboard cannot tell whether a script uses a GPU, so `auto` reserves one only if `resources` ask."""
    if spec.device != "auto":
        return spec.device
    return "cuda" if spec.resources.gpus or spec.resources.gpu_memory_mb else "cpu"


def resolve_script(spec: RunSpec, script: Script) -> list[RunConfig]:
    """Check a spec, and make one config for each seed. No environment is made, and nothing is run."""
    if problems := list(_problems(spec, script)):
        raise InvalidInput(*problems[0], problems[1:])
    try:
        code = script_code(script)
    except OSError as error:
        raise InvalidInput("algorithm", f"{error.filename} cannot be read: {error.strerror}") from error
    config = RunConfig(
        script=True,
        name=spec.name or f"{script.name} on {spec.env}",
        env=spec.env,
        algorithm=script.name,
        model="",
        seed=0,
        steps=spec.steps if spec.steps and "steps" in script.used else default_steps(script),
        not_passed=_not_passed(spec, script),
        params=script.checked_params(spec.env, spec.params),
        env_kwargs={},
        evaluation=Evaluation.parse(NO_EVALUATION),
        log_every=1,
        project=spec.project,
        tags=list(dict.fromkeys(spec.tags)),
        device=_device(spec),
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions={"rlboard": rlboard.__version__},
        code=code,
        resources=spec.resources,
    )
    return [config.model_copy(update={"seed": seed}) for seed in spec.seeds or [spec.seed or 0]]
