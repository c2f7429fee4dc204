"""Training a run's configuration again: turning a stored run back into a spec.

`rerun_spec` fills in the submit form for a person to edit, `repeat_spec` is what a report prints, and
`fresh_seed_spec` is what a confirmation queues. All start from `_recorded_spec`.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from rlboard.app.index.runs import Run
from rlboard.app.services.sweeps.winning_schedule import winning_schedule
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials, holding_credentials
from rlboard.errors import RlboardError, WrongState
from rlboard.rundir.config import read_run_config
from rlboard.rundir.sweeps import read_sweep
from rlboard.scripts.fingerprint import script_code
from rlboard.scripts.script import Script
from rlboard.spec.algorithms import all_algorithms, find_algorithm
from rlboard.spec.limits import expected_memory_mb
from rlboard.spec.resolve import default_interval, default_log_interval, params_as_trained
from rlboard.spec.run import RunConfig, RunSpec
from rlboard.spec.sweep import Method
from rlboard.spec.weights_fit import AS_IT_BEGAN

_LONGEST_NAME = 200


class Rerun(NamedTuple):
    """The values with which the submit form trains a run's configuration again."""

    spec: dict[str, Any]
    caveat: str | None
    """Why new runs of this spec would not be seeds of the run's configuration. None if they would be."""


def _recorded_spec(run: Run, config: RunConfig, seeds: list[int]) -> dict[str, Any]:
    """Turn a run's config back into a spec. It names every parameter, since presets change."""
    spec = config.model_dump(include=RunSpec.model_fields.keys() - {"seed"})
    spec["resources"] = config.resources.model_dump(exclude_defaults=True)
    edited = {"name": run.name[:_LONGEST_NAME], "tags": run.tags, "params": run.params}
    return spec | edited | {"project": run.project, "seeds": seeds, "preset": False}


def _caveat(run: Run, config: RunConfig) -> str | None:
    if run.search:
        return "It was a member of a population. These are its last parameters, to be used from the start."
    if run.changes:
        return f"It was changed during training ({'; '.join(run.changes)}). These are its last settings."
    if run.confirms:
        return "It confirmed a result on a fresh seed. New runs join the configuration that it confirmed."
    params_class = find_algorithm(config.algorithm).params_for(config.model)
    fields, known = params_class.model_fields, params_class.added_later() | run.params
    with_defaults = [name for name, field in fields.items() if field.default is not None]
    if newer := [name for name in with_defaults if name not in known]:
        return f"It is from before there was {', '.join(newer)}, so new runs form a group of their own."
    return None


def _chosen_name(run: Run, config: RunConfig) -> str | None:
    """Return the run's name if a person gave it. An automatic name would be untrue of the new runs."""
    name = re.sub(r", member \d+$", "", run.name) if run.search else run.name
    of_a_sweep = rf"(schedule of )?({'|'.join(get_args(Method))}) of \S+ on {re.escape(config.env)}"
    is_automatic = name == f"{config.algorithm} on {config.env}" or re.fullmatch(of_a_sweep, name)
    return None if is_automatic else name[:_LONGEST_NAME]


def _was_estimated(workspace: Workspace, config: RunConfig) -> bool:
    """Whether `memory_mb` is rlboard's own estimate, and not a value that the user gave."""
    with suppress(RlboardError):
        facts = workspace.probe.facts_of(config)
        return config.resources.memory_mb == expected_memory_mb(config, facts)
    return False


def _predates_masks(workspace: Workspace, config: RunConfig) -> bool:
    """Whether the environment gives action masks that the run, being from before them, did not use."""
    with suppress(RlboardError):
        return "action_masks" not in config.params and workspace.probe.facts_of(config).gives_masks
    return False


def _init_from(workspace: Workspace, run: Run, config: RunConfig) -> str | None:
    """Name a run's initial weights: by its parent while they are that one's best, or else by its copy."""
    if config.initial_weights is None:
        return None
    with suppress(RlboardError):
        for saved in DownloadService(workspace.index).checkpoints(run.parent or ""):
            if saved.best and saved.sha256 == config.initial_weights.sha256:
                return run.parent
    return run.id + AS_IT_BEGAN


def declared_script(workspace: Workspace, run: Run) -> Script:
    """The script that a run is of. Raises `WrongState` if this workspace does not have it."""
    if script := workspace.scripts.get(run.algorithm or ""):
        return script
    raise WrongState(f"the script {run.algorithm} is not declared here; give rlboard --scripts FILE")


def _script_spec(run: Run, config: RunConfig, script: Script, seeds: list[int]) -> dict[str, Any]:
    """As `_recorded_spec`, with only the fields that a script takes."""
    recorded = _recorded_spec(run, config, seeds)
    fields = ["env", "algorithm", "seeds", "params", "name", "project", "tags", "resources"]
    if config.steps and "steps" in script.used:
        fields.append("steps")
    if config.device != "cpu":
        fields.append("device")
    return {name: recorded[name] for name in fields}


def _script_rerun(workspace: Workspace, run: Run, config: RunConfig) -> Rerun:
    script, caveat = declared_script(workspace, run), None
    spec = _script_spec(run, config, script, [config.seed]) | {"name": _chosen_name(run, config)}
    if script_code(script).algorithm != config.code.algorithm:
        caveat = "The script or its command has changed since, so new runs form a group of their own."
    elif run.confirms:
        caveat = _caveat(run, config)
    return Rerun(hide_credentials(spec), caveat)


def rerun_spec(workspace: Workspace, run: Run, from_its_weights: bool = False) -> Rerun:
    """Make the spec for the submit form. Derived values are left out, so that they follow any edits."""
    if not run.can.repeat:
        raise WrongState("from: rlboard did not train this run, so it cannot train it again")
    config = read_run_config(workspace.index.folder(run.id), "from")
    if config.script and from_its_weights:
        raise WrongState(f"start: {config.algorithm} is a script, which cannot be given rlboard's weights")
    if config.script:
        return _script_rerun(workspace, run, config)
    spec = _recorded_spec(run, config, [config.seed])
    spec["steps"] = run.steps or config.steps
    spec["name"] = _chosen_name(run, config)
    if config.log_every == default_log_interval(config.steps):
        del spec["log_every"]
    if config.env_processes == 1:
        del spec["env_processes"]
    if config.evaluation.every == default_interval(spec["steps"]):
        del spec["evaluation"]["every"]
    if config.resources.memory_mb and _was_estimated(workspace, config):
        del spec["resources"]["memory_mb"]
    if config.evaluation.test_options:
        del spec["evaluation"]["test_episodes"]
    if from_its_weights:
        return Rerun(hide_credentials(spec | {"init_from": run.id, "name": None}), None)
    spec["init_from"] = _init_from(workspace, run, config)
    caveat = _caveat(run, config)
    if not caveat and _predates_masks(workspace, config):
        caveat = (
            "It is from before there were action masks. New runs use them, and form a group of their own."
        )
    return Rerun(hide_credentials(spec), caveat)


def _repeat_of_script(workspace: Workspace, run: Run, config: RunConfig, seeds: list[int]) -> Rerun:
    if script := workspace.scripts.get(config.algorithm):
        spec = _script_spec(run, config, script, seeds)
    else:
        recorded = _recorded_spec(run, config, seeds)
        spec = {name: recorded[name] for name in ("env", "algorithm", "seeds", "params", "project", "tags")}
        spec |= {"steps": config.steps or None, "resources": recorded["resources"]}
    return Rerun(spec, f"{config.algorithm} is the author's script, which --scripts must declare.")


def _repeat_of_training(workspace: Workspace, run: Run, config: RunConfig, seeds: list[int]) -> Rerun:
    spec = _recorded_spec(run, config, seeds)
    spec |= {"steps": run.steps or config.steps, "init_from": _init_from(workspace, run, config)}
    spec["evaluation"] = {name: value for name, value in spec["evaluation"].items() if value is not None}
    if config.evaluation.test_options:
        del spec["evaluation"]["test_episodes"]
    if config.algorithm not in all_algorithms():
        return Rerun(spec, f"{config.algorithm} is the author's plug-in, which --import must name.")
    return Rerun(spec, _caveat(run, config))


def repeat_spec(workspace: Workspace, run: Run, seeds: list[int]) -> Rerun:
    """Make the spec that trains a run's configuration on `seeds`, without asking its environment anything."""
    config = read_run_config(workspace.index.folder(run.id))
    spec, caveat = (_repeat_of_script if config.script else _repeat_of_training)(
        workspace, run, config, seeds
    )
    spec["name"] = _chosen_name(run, config)
    given = {name: value for name, value in spec.items() if value not in (None, [], {})}
    return Rerun(hide_credentials(given), caveat)


def fresh_seed_spec(workspace: Workspace, run: Run, seeds: list[int]) -> RunSpec:
    """Make the spec that repeats a run on other seeds. A population's member is repeated as its schedule."""
    config = read_run_config(workspace.index.folder(run.id))
    if config.script:
        spec = _script_spec(run, config, declared_script(workspace, run), seeds)
        return RunSpec.parse(spec | {"params": config.params})
    spec, params = _recorded_spec(run, config, seeds), run.params
    if run.search and run.sweep:
        record = read_sweep(workspace.data, run.sweep)
        first, *later = winning_schedule(record, run)
        params = params | first["params"]
        spec["schedule"] = [{"step": change["step"], "params": change["params"]} for change in later]
        spec["name"] = f"schedule of {record.name}"[:_LONGEST_NAME]
    if config.initial_weights:
        spec["init_from"] = run.id + AS_IT_BEGAN
    params = params | holding_credentials(config.params)
    return RunSpec.parse(spec | {"params": params_as_trained(config.algorithm, config.model, params)})
