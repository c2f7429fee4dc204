"""Queueing runs: all of them, or none."""

import logging
from collections.abc import Iterable

import msgspec
from sqlalchemy import Engine

from rlboard.app.db import jobs, offers
from rlboard.app.db.changes import changing, preparing
from rlboard.app.db.submissions import Submission
from rlboard.errors import InvalidInput, WrongState
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.layout import DataFolder, new_run_id, write_new_run
from rlboard.rundir.sweeps import SweepRecord, sweep_path, write_sweep
from rlboard.spec.limits import Limits
from rlboard.spec.run import RunConfig

log = logging.getLogger("rlboard")


def _with_copied_code(data: DataFolder, configs: dict[str, RunConfig]) -> dict[str, RunConfig]:
    """A run that confirms another has that one's code, which has been copied already."""
    distinct = {repr(config.code): config for config in configs.values()}
    kept = {
        key: each.code if each.confirms else keep_copies(data, each.code) for key, each in distinct.items()
    }
    return {id_: each.model_copy(update={"code": kept[repr(each.code)]}) for id_, each in configs.items()}


def submit(
    data: DataFolder,
    database: Engine,
    runs: Iterable[RunConfig],
    request: object,
    idempotency_key: str | None,
    limits: Limits,
    sweep: SweepRecord | None = None,
) -> list[str]:
    """Returns the runs' ids. For a key that came with the same `request` before, the earlier ones.

    A `sweep` is stored with them.
    """
    configs = {new_run_id(config.algorithm, config.env, config.seed): config for config in runs}
    submission = Submission(idempotency_key, request)
    with database.connect() as connection:
        if earlier := submission.earlier_runs(connection):
            return earlier
        limits.check_queue(jobs.count_waiting(connection), len(configs))
        for needs in {config.needs for config in configs.values()}:
            if cause := offers.why_not(connection, needs):
                raise InvalidInput("base." * bool(sweep) + cause[0], cause[1])
    # The slow writing comes before the transaction, which then only has to rename.
    with preparing(data, database, [data.runs / run_id for run_id in configs]) as journal:
        for run_id, config in _with_copied_code(data, configs).items():
            write_new_run(journal.aside(data.runs / run_id), config.model_dump())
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
