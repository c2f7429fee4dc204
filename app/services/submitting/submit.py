"""Submitting runs: a spec is resolved, its run folders are written, and their jobs are queued.

`submit_runs` is what `POST /runs` and `rlboard submit` call. Sweeps and studies make their own
configs, and then go through `queue_fixed` too. Either all runs of a submission are queued, or none is.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgspec

from rlboard.app.db import jobs
from rlboard.app.db.queueing import Additions, queueing, unmet_need, with_new_ids
from rlboard.app.db.read_only import check_writable
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.services.submitting.initial_weights import Starts, in_parents_project
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.experiments.protocol import Templates
from rlboard.experiments.templates import WeightsByDigest
from rlboard.rundir.experiments import ExperimentRecord
from rlboard.rundir.grants import with_copied_code
from rlboard.rundir.sweeps import sweep_path
from rlboard.spec.run import RunConfig, RunSpec

log = logging.getLogger("rlboard")


def submit_runs(workspace: Workspace, spec: RunSpec, idempotency_key: str | None = None) -> list[Run]:
    """Fill in the spec from its defaults and preset, and queue one run for each seed."""
    configs = workspace.resolver.resolve(in_parents_project(workspace.index, spec))
    for config in configs:
        _check_limits(workspace, config)
    runs = []
    for run_id in queue_runs(workspace, configs, spec.model_dump(exclude_defaults=True), idempotency_key):
        # For a repeated key, some may have been deleted since.
        with suppress(NotFound):
            runs.append(workspace.current_run(run_id))
    return runs


def check_size(workspace: Workspace, config: RunConfig) -> None:
    """Refuse a run that is too large for the service, or that its `init_from` does not fit."""
    _check_limits(workspace, config)
    Starts(workspace.index, workspace.check_weights_path).of(config, workspace.probe.facts_of)


def _check_scripts_env(workspace: Workspace, config: RunConfig) -> None:
    """Refuse `module:Env` for a module that is not allowed, since `gymnasium.make` would import it."""
    module, colon, _ = config.env.partition(":")
    script, trust = workspace.scripts[config.algorithm], workspace.trust
    is_allowed = trust.is_owner or module in trust.modules or "env" in script.choices
    if colon and "env" in script.used and not is_allowed:
        advice = "if you trust it, list it in the script's choices.env"
        raise InvalidInput("env", f"may make the script import a module that has not been allowed; {advice}")


def _check_limits(workspace: Workspace, config: RunConfig) -> None:
    """Refuse a run that exceeds the service's limits, anywhere in its schedule, or its trust."""
    if config.script:
        _check_scripts_env(workspace, config)
        return
    workspace.trust.check_values("evaluation.test_options", config.evaluation.test_options)
    facts, params = workspace.probe.facts_of(config), config.params
    for changes in ({}, *(stage.params for stage in config.schedule)):
        params = params | changes
        workspace.limits.check_size(config.model_copy(update={"params": params}), facts)


def fix_configs(
    workspace: Workspace, configs: Sequence[RunConfig]
) -> tuple[list[RunConfig], WeightsByDigest]:
    """Make configs independent of what changes later, by copying their code and reading their `init_from`.

    Returns the configs that point at these, and the initial weights.
    """
    check_writable(workspace.database)
    finder = Starts(workspace.index, workspace.check_weights_path)
    starts = [finder.of(config, workspace.probe.facts_of) for config in configs]
    # A run that confirms another has that one's code and grants, which are there already.
    copied = iter(with_copied_code(workspace.data, (config for config in configs if not config.confirms)))
    fixed = []
    for config, start in zip(configs, starts, strict=True):
        with_code = config if config.confirms else next(copied)
        fixed.append(with_code.model_copy(update={"initial_weights": start and start.origin}))
    return fixed, {start.origin.sha256: start.content for start in starts if start}


def queue_runs(
    workspace: Workspace, runs: Iterable[RunConfig], request: object, idempotency_key: str | None
) -> list[str]:
    """Write the run folders and the jobs in one change, and return the runs' ids.

    If the key came with the same `request` before, nothing is queued and the earlier ids are returned.
    """
    submission = Submission(idempotency_key, request)
    with workspace.database.connect() as connection:
        if earlier := submission.earlier_runs(connection):
            return earlier
    return queue_fixed(workspace, *fix_configs(workspace, list(runs)), submission)


def queue_fixed(
    workspace: Workspace,
    configs: Sequence[RunConfig],
    weights: WeightsByDigest,
    submission: Submission,
    record: ExperimentRecord | None = None,
    templates: Templates | None = None,
    check: Callable[[], None] | None = None,
) -> list[str]:
    """Queue runs from `fix_configs`, as the first runs of the experiment in `record` if there is one.

    `check` is called under the queue's lock, and may refuse by raising.
    """
    data, database, limits = workspace.data, workspace.database, workspace.limits
    runs = with_new_ids(configs)
    with database.connect() as connection:
        limits.check_queue(jobs.count_waiting(connection), len(runs))
        if cause := unmet_need(connection, [*configs, *(templates.configs.values() if templates else ())]):
            raise InvalidInput(f"base.{cause[0]}" if record else cause[0], cause[1])
    records = [msgspec.structs.replace(record, runs=list(runs))] if record else []
    stored = {record.id: templates} if record and templates else {}
    additions = Additions(runs, weights, records, stored, owner=record.id if record else None)
    with queueing(data, database, additions) as prepared:
        connection = prepared.change.connection
        # Again, now that no other request can come between.
        if earlier := submission.earlier_runs(connection):
            return earlier
        limits.check_queue(jobs.count_waiting(connection), len(runs))
        if check:
            check()
        for confirmed in {config.confirms_sweep for config in configs}:
            if confirmed and not sweep_path(data, confirmed).exists():
                raise WrongState(f"sweep: {confirmed} has been deleted")
        submission.remember(connection, list(runs))
        prepared.add()
    log.info("queued %s", ", ".join(runs) if len(runs) <= 5 else f"{len(runs):,} runs")
    return list(runs)
