"""The spec that would train a run's configuration again."""

import re
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from rlboard.app.index.runs import Run
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import RlboardError, WrongState
from rlboard.rundir.config import read_run_config
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.limits import expected_memory_mb
from rlboard.spec.resolve import default_interval, default_log_interval
from rlboard.spec.run import RunConfig
from rlboard.spec.sweep import Method


class Again(NamedTuple):
    spec: dict[str, Any]
    caveat: str | None
    """Why its runs would not join the run's group, if they would not."""


def _caveat(run: Run, config: RunConfig) -> str | None:
    if run.search:
        return "It was a member of a population. These are its last parameters, to be used from the start."
    if run.changes:
        return f"It was changed on the way ({'; '.join(run.changes)}). These are its last settings."
    if run.confirms:
        return "It confirmed a result on a fresh seed. New runs join the configuration that it confirmed."
    fields = find_algorithm(config.algorithm).params_for(config.model).model_fields
    if newer := [
        name for name, each in fields.items() if name not in run.params and each.default is not None
    ]:
        return f"It is from before there was {', '.join(newer)}, so new runs form a group of their own."
    return None


def _chosen_name(run: Run, config: RunConfig) -> str | None:
    """The name that a person gave. An automatic one would be untrue of the new runs."""
    name = re.sub(r", member \d+$", "", run.name) if run.search else run.name
    of_a_sweep = rf"(schedule of )?({'|'.join(get_args(Method))}) of \S+ on {re.escape(config.env)}"
    is_automatic = name == f"{config.algorithm} on {config.env}" or re.fullmatch(of_a_sweep, name)
    return None if is_automatic else name


def _was_estimated(workspace: Workspace, config: RunConfig) -> bool:
    with suppress(RlboardError):
        facts = workspace.probe.facts_of(config)
        return config.resources.memory_mb == expected_memory_mb(config, facts)
    return False


def rerun_spec(workspace: Workspace, run: Run) -> Again:
    """With every parameter, since presets change. What was derived is left out, to follow any changes."""
    if not run.can.train:
        raise WrongState("from: rlboard did not train this run, so it cannot train it again")
    config = read_run_config(workspace.index.folder(run.id), "from")
    steps = run.steps or config.steps
    spec = config.model_dump(
        include={"env", "algorithm", "model", "env_kwargs", "evaluation", "schedule", "device", "backend"}
    )
    spec |= {"steps": steps, "seeds": [config.seed], "params": run.params, "tags": run.tags, "preset": False}
    spec["resources"] = config.resources.model_dump(exclude_defaults=True)
    if name := _chosen_name(run, config):
        spec["name"] = name[:200]
    if config.log_every != default_log_interval(config.steps):
        spec["log_every"] = config.log_every
    if config.evaluation.every == default_interval(steps):
        del spec["evaluation"]["every"]
    if config.resources.memory_mb and _was_estimated(workspace, config):
        del spec["resources"]["memory_mb"]
    return Again(hide_credentials(spec), _caveat(run, config))
