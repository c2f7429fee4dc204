"""Queueing a spec: all of its seeds, or none."""

import hashlib

import msgspec
from sqlalchemy import Engine
from sqlalchemy.exc import IntegrityError

from rlboard.app.db import jobs, submissions
from rlboard.rundir.layout import DataFolder, new_run_id
from rlboard.spec.resolve import Inspector, resolve
from rlboard.spec.run import RunSpec


def submit(
    data: DataFolder, database: Engine, spec: RunSpec, inspect: Inspector, idempotency_key: str | None = None
) -> list[str]:
    """Returns the runs' ids, which for a key that was used before are those of the first time."""
    configs = {new_run_id(config): config for config in resolve(spec, inspect)}
    asked = msgspec.json.encode(spec.model_dump(exclude_defaults=True), order="sorted")
    fingerprint = hashlib.sha256(asked).hexdigest()
    try:
        # The slow writing comes before the transaction, which then only has to rename.
        for run_id, config in configs.items():
            data.stage_run(run_id, config)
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
