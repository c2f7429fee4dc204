"""Queueing runs: all of them, or none."""

import hashlib
import logging
from collections.abc import Iterable

import msgspec
from sqlalchemy import Engine
from sqlalchemy.exc import DatabaseError, IntegrityError

from rlboard.app.db import jobs, offers, submissions
from rlboard.errors import InvalidInput
from rlboard.rundir.atomic import sync
from rlboard.rundir.code_copies import keep_copies
from rlboard.rundir.layout import DataFolder, new_run_id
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
    fingerprint = hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
    with database.connect() as connection:
        if idempotency_key and (earlier := submissions.recall(connection, idempotency_key, fingerprint)):
            return earlier
        limits.check_queue(jobs.count_waiting(connection), len(configs))
        for needs in {config.needs for config in configs.values()}:
            if cause := offers.why_not(connection, needs):
                raise InvalidInput("base." * bool(sweep) + cause[0], cause[1])
    is_committing = False
    try:
        # The slow writing comes before the transaction, which then only has to rename.
        for run_id, config in _with_copied_code(data, configs).items():
            data.stage_run(run_id, config.model_dump())
        with database.begin() as connection:
            if idempotency_key:
                submissions.remember(connection, idempotency_key, fingerprint, list(configs))
            jobs.enqueue(
                connection, {id_: each.needs for id_, each in configs.items()}, sweep.id if sweep else None
            )
            # Again, now that no other submission can come between.
            limits.check_queue(jobs.count_waiting(connection) - len(configs), len(configs))
            if sweep:
                write_sweep(data, msgspec.structs.replace(sweep, runs=list(configs)))
            for run_id in configs:
                data.reveal_run(run_id)
            sync(data.runs)
            is_committing = True
    except BaseException as error:
        if is_committing and isinstance(error, DatabaseError) and error.connection_invalidated:
            # Only the answer may have been lost, so the folders stay. Any that has no job is paused later.
            raise
        for run_id in configs:
            data.remove_run(run_id)
        if sweep:
            sweep_path(data, sweep.id).unlink(missing_ok=True)
        if idempotency_key and isinstance(error, IntegrityError):
            with database.connect() as connection:
                if earlier := submissions.recall(connection, idempotency_key, fingerprint):
                    return earlier
        raise
    log.info("queued %s", ", ".join(configs) if len(configs) <= 5 else f"{len(configs):,} runs")
    return list(configs)
