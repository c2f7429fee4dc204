"""Submitting runs: a spec is resolved, its run folders are written, and their jobs are queued.

`submit_runs` is what `POST /runs` and `rlboard submit` call. Sweeps and confirmations make their own
configs, and then go through `queue_runs` too. Either all runs of a submission are queued, or none is.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from rlboard.app.db import jobs, offers
from rlboard.app.db.changes import changing, preparing
from rlboard.app.db.submissions import Submission
from rlboard.app.index.runs import Run
from rlboard.app.services.initial_weights import Start, Starts
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.atomic import link_or_copy, write_bytes
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.grants import grant
from rlboard.rundir.layout import INITIAL_WEIGHTS, DataFolder, new_run_id, write_new_run
from rlboard.rundir.sweeps import SweepRecord, sweep_path, write_sweep
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig, RunSpec

log = logging.getLogger("rlboard")


def submit_runs(workspace: Workspace, spec: RunSpec, idempotency_key: str | None = None) -> list[Run]:
    """Fill in the spec from its defaults and preset, and queue one run for each seed."""
    configs = resolve(spec, workspace.probe.inspect)
    return submit_configs(workspace, configs, spec.model_dump(exclude_defaults=True), idempotency_key)


def submit_configs(
    workspace: Workspace, configs: list[RunConfig], request: object, idempotency_key: str | None
) -> list[Run]:
    """Check resolved configs against the service's limits, queue them, and return the new runs."""
    for config in configs:
        _check_limits(workspace, config)
    runs = []
    for run_id in queue_runs(workspace, configs, request, idempotency_key):
        # For a repeated key, some may have been deleted since.
        with suppress(NotFound):
            runs.append(workspace.current_run(run_id))
    return runs


def check_size(workspace: Workspace, config: RunConfig) -> None:
    """Refuse a run that is too large for the service, or that its `init_from` does not fit."""
    _check_limits(workspace, config)
    Starts(workspace.index, workspace.check_weights_path).of(config, workspace.probe.facts_of)


def _check_limits(workspace: Workspace, config: RunConfig) -> None:
    """Refuse a run that exceeds the service's limits, anywhere in its schedule, or its trust."""
    workspace.trust.check_values("evaluation.test_options", config.evaluation.test_options)
    facts, params = workspace.probe.facts_of(config), config.params
    for changes in ({}, *(stage.params for stage in config.schedule)):
        params = params | changes
        workspace.limits.check_size(config.model_copy(update={"params": params}), facts)


def _with_copied_code(data: DataFolder, configs: dict[str, RunConfig]) -> dict[str, RunConfig]:
    """Copy the user's code into the data folder, once for each version, and point the configs at it."""
    copies, updated = {}, {}
    for run_id, config in configs.items():
        version = repr(config.code)
        if version not in copies:
            # A run that confirms another has that one's code, which has been copied already.
            copies[version] = config.code if config.confirms else keep_copies(data, config.code)
        updated[run_id] = config.model_copy(update={"code": copies[version]})
        if not config.confirms:
            grant(data, updated[run_id])
    return updated


def _write_folder(folder: Path, config: RunConfig, start: Start | None, written: dict[str, Path]) -> None:
    """Write a new run's folder. Its initial weights are a link to those in `written`, if they are there."""
    write_new_run(folder, config.model_copy(update={"initial_weights": start and start.origin}).model_dump())
    if start and start.origin.sha256 in written:
        link_or_copy(written[start.origin.sha256], folder / INITIAL_WEIGHTS)
    elif start:
        written[start.origin.sha256] = folder / INITIAL_WEIGHTS
        write_bytes(folder / INITIAL_WEIGHTS, start.content)


def queue_runs(
    workspace: Workspace,
    runs: Iterable[RunConfig],
    request: object,
    idempotency_key: str | None,
    sweep: SweepRecord | None = None,
) -> list[str]:
    """Write the run folders, the `sweep`'s file and the jobs in one change, and return the runs' ids.

    If the key came with the same `request` before, nothing is queued and the earlier ids are returned.
    """
    data, database, limits = workspace.data, workspace.database, workspace.limits
    configs = {new_run_id(config.algorithm, config.env, config.seed): config for config in runs}
    submission = Submission(idempotency_key, request)
    with database.connect() as connection:
        if earlier := submission.earlier_runs(connection):
            return earlier
        limits.check_queue(jobs.count_waiting(connection), len(configs))
        for needs in {config.needs for config in configs.values()}:
            if cause := offers.why_not(connection, needs):
                raise InvalidInput(f"base.{cause[0]}" if sweep else cause[0], cause[1])
    finder = Starts(workspace.index, workspace.check_weights_path)
    starts = {run_id: finder.of(config, workspace.probe.facts_of) for run_id, config in configs.items()}
    written: dict[str, Path] = {}
    # The slow writing comes before the transaction, which then only has to rename.
    with preparing(data, database, [data.runs / run_id for run_id in configs]) as journal:
        for run_id, config in _with_copied_code(data, configs).items():
            _write_folder(journal.aside(data.runs / run_id), config, starts[run_id], written)
        with changing(data, database, journal) as change:
            # Again, now that no other request can come between.
            if earlier := submission.earlier_runs(change.connection):
                return earlier
            limits.check_queue(jobs.count_waiting(change.connection), len(configs))
            for confirmed in {config.confirms_sweep for config in configs.values()}:
                if confirmed and not sweep_path(data, confirmed).exists():
                    raise WrongState(f"sweep: {confirmed} has been deleted")
            submission.remember(change.connection, list(configs))
            needs_by_run = {run_id: config.needs for run_id, config in configs.items()}
            jobs.enqueue(change.connection, needs_by_run, sweep.id if sweep else None)
            change.files.reveal()
            if sweep:
                change.files.keep(sweep_path(data, sweep.id))
                write_sweep(data, msgspec.structs.replace(sweep, runs=list(configs)))
    log.info("queued %s", ", ".join(configs) if len(configs) <= 5 else f"{len(configs):,} runs")
    return list(configs)
