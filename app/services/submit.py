"""Queueing runs: all of them, or none."""

import hashlib
from collections.abc import Iterable

import msgspec
from sqlalchemy import Engine
from sqlalchemy.exc import IntegrityError

from rlboard.app.db import jobs, submissions
from rlboard.rundir.layout import DataFolder, new_run_id
from rlboard.spec.run import RunConfig


def submit(
    data: DataFolder,
    database: Engine,
    runs: Iterable[RunConfig],
    request: object,
    idempotency_key: str | None,
) -> list[str]:
    """Returns the runs' ids. For a key that came with the same `request` before, the earlier ones."""
    configs = {new_run_id(config.algorithm, config.env, config.seed): config for config in runs}
    fingerprint = hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
    try:
        # The slow writing comes before the transaction, which then only has to rename.
        for run_id, config in configs.items():
            data.stage_run(run_id, config.model_dump())
        with database.begin() as connection:
            if idempotency_key:
                submissions.remember(connection, idempotency_key, fingerprint, list(configs))
            jobs.enqueue(connection, configs)
            for run_id in configs:
                data.reveal_run(run_id)
    except BaseException as error:
        for run_id in configs:
            data.remove_run(run_id)
        if idempotency_key and isinstance(error, IntegrityError):
            with database.connect() as connection:
                if earlier := submissions.recall(connection, idempotency_key, fingerprint):
                    return earlier
        raise
    return list(configs)
