"""Queueing runs: their folders, their jobs and their experiment's record appear in one change.

Submissions and the controller of experiments both go through `queueing`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, Engine

from rlboard.app.db import jobs, offers
from rlboard.app.db.changes import Change, changing, preparing
from rlboard.experiments.protocol import Templates
from rlboard.experiments.templates import WeightsByDigest, put_weights, templates_folder, write_templates
from rlboard.rundir.experiments import ExperimentRecord, record_path, write_record
from rlboard.rundir.layout import INITIAL_WEIGHTS, DataFolder, new_run_id, write_new_run
from rlboard.spec.run import RunConfig


@dataclass(frozen=True)
class Additions:
    """What one change adds to the data folder and the queue."""

    runs: Mapping[str, RunConfig]
    """By id. Their code has been copied, and their `initial_weights` are among `weights`."""
    weights: WeightsByDigest = field(default_factory=dict)
    records: Sequence[ExperimentRecord] = ()
    """The records to create or replace, in the order in which they are written."""
    templates: Mapping[str, Templates] = field(default_factory=dict)
    """Those of new experiments, by id."""
    owner: str | None = None
    """The id of the experiment that the runs belong to."""


def with_new_ids(configs: Iterable[RunConfig]) -> dict[str, RunConfig]:
    return {new_run_id(config.algorithm, config.env, config.seed): config for config in configs}


def unmet_need(connection: Connection, configs: Iterable[RunConfig]) -> tuple[str, str] | None:
    """The field and the cause, if no known supervisor could train one of these runs."""
    causes = (offers.why_not(connection, needs) for needs in {config.needs for config in configs})
    return next(filter(None, causes), None)


def write_records(data: DataFolder, change: Change, records: Sequence[ExperimentRecord]) -> None:
    change.files.keep(*(record_path(data, type(record), record.id) for record in records))
    for record in records:
        write_record(data, record)


@dataclass(frozen=True)
class Prepared:
    """Additions whose folders are written but hidden, while the queue's lock is held."""

    data: DataFolder
    change: Change
    additions: Additions

    def add(self) -> None:
        """Make the additions. Call it before naming any other path to the change."""
        runs, records = self.additions.runs, self.additions.records
        if runs:
            needs = {run_id: config.needs for run_id, config in runs.items()}
            jobs.enqueue(self.change.connection, needs, self.additions.owner)
        if self.change.files.is_unrevealed:
            self.change.files.reveal()
        write_records(self.data, self.change, records)


def _write_run(folder: Path, config: RunConfig, weights: dict[str, bytes | Path]) -> None:
    """Write a new run's folder. Later runs with the same initial weights get a link to its copy."""
    write_new_run(folder, config.model_dump())
    if origin := config.initial_weights:
        put_weights(weights[origin.sha256], folder / INITIAL_WEIGHTS)
        weights[origin.sha256] = folder / INITIAL_WEIGHTS


@contextmanager
def queueing(data: DataFolder, database: Engine, additions: Additions) -> Iterator[Prepared]:
    """Write the new folders, and then take the queue's lock. Nothing is added unless the block calls `add`.

    So the slow writing comes before the transaction, which only has to check and to rename.
    """
    runs = {data.runs / run_id: config for run_id, config in additions.runs.items()}
    templates = {templates_folder(data, owner): stored for owner, stored in additions.templates.items()}
    if not runs and not templates:
        with changing(data, database) as change:
            yield Prepared(data, change, additions)
        return
    weights = dict(additions.weights)
    with preparing(data, database, [*runs, *templates]) as journal:
        for folder, config in runs.items():
            _write_run(journal.aside(folder), config, weights)
        for folder, stored in templates.items():
            write_templates(journal.aside(folder), stored, weights)
        with changing(data, database, journal) as change:
            yield Prepared(data, change, additions)
