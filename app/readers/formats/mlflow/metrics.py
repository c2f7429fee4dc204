"""Following the metrics of MLflow's runs, in either store, and turning them into chunks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from rlboard.app.readers.files import read_end
from rlboard.app.readers.formats.mlflow.database_store import new_metrics, read_runs
from rlboard.app.readers.formats.mlflow.file_store import new_points
from rlboard.app.readers.formats.mlflow.run_record import MlflowRun
from rlboard.app.readers.formats.resumes import KeySteps
from rlboard.app.readers.formats.tail import Position
from rlboard.app.readers.protocol import ID, Chunk, Facts, NewPoints, ReadRequest
from rlboard.app.readers.values import clean_text

METRICS_FOLDER = "metrics"


class _Files(msgspec.Struct, omit_defaults=True):
    positions: dict[str, Position] = {}
    steps: KeySteps = msgspec.field(default_factory=KeySteps)


class _Database(msgspec.Struct, omit_defaults=True):
    cursor: dict[str, Any] = {}
    runs: dict[str, KeySteps] = {}
    """The steps so far of each run that is not deleted."""
    deleted: set[str] = set()


def _nested(params: dict[str, Any]) -> dict[str, Any]:
    """Turn keys such as `env.id` or `env/id` back into sections. Keys that clash leave all as they are."""
    nested: dict[str, Any] = {}
    for key, value in params.items():
        *sections, name = key.replace("/", ".").split(".", 8)
        inner: Any = nested
        for section in sections:
            inner = inner.setdefault(section, {}) if isinstance(inner, dict) else None
        if not isinstance(inner, dict) or name in inner:
            return params
        inner[name] = value
    return nested


def facts_of(run: MlflowRun) -> Facts:
    """Convert MLflow's record of a run to rlboard's."""
    return Facts(
        config=_nested(run.params),
        name=run.name,
        # A run whose process was killed says so for ever. The growth of its files tells better.
        state="unknown" if run.state in ("running", "queued") else run.state,
        started=run.started,
        experiment=run.experiment,
        tags=[f"{key}={value}"[:100] for key, value in run.tags.items() if not key.startswith("mlflow.")],
        warnings=run.problems,
    )


def _ends_inside_a_line(path: Path) -> bool:
    return read_end(path, 4).rstrip(b"\0")[-1:] not in (b"", b"\n", b"\r")


def read_mlflow_files(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new points of one run in `mlruns`, which has a file for each metric."""
    state, waiting = msgspec.convert(cursor, _Files), list(request.source.files)
    while waiting:
        name = waiting.pop(0)
        key = clean_text(name.removeprefix(f"{METRICS_FOLDER}/"))
        for block in new_points(request.folder / name, state.positions.get(name, Position())):
            if block.restart:
                # The encodings are kept, or the discovery of one would start it all again for ever.
                starts = {file: Position(encoding=at.encoding) for file, at in state.positions.items()}
                state, waiting = _Files(starts | {name: block.end}), list(request.source.files)
                yield Chunk(state, restart=True)
                break
            chunk = Chunk(state, [NewPoints()], step_key="step")
            chunk.warnings = [f"{name} {problem}" for problem in block.problems]
            state.steps.add(key, block.series, chunk.runs[0], chunk.warnings)
            state.positions[name] = block.end
            yield chunk
    notes = [
        f"{name} has no newline after its last line, which is read once it has"
        for name, path in zip(request.source.files, request.paths, strict=True)
        if _ends_inside_a_line(path)
    ]
    yield Chunk(state, notes=notes, step_key="step")


def _new_in_database(request: ReadRequest, state: _Database) -> Iterator[Chunk]:
    path, name = request.paths[0], request.source.files[0]
    runs = read_runs(path)
    present = [run_id for run_id, run in runs.items() if not run.deleted]
    if state.runs.keys() - present or not state.deleted.isdisjoint(present):
        state = _Database()
        yield Chunk(state, restart=True)
    state.deleted = runs.keys() - present
    for rows in new_metrics(path, state.cursor):
        chunk = Chunk(state, restart=rows.restart, step_key="step")
        chunk.warnings = [f"{name} {problem}" for problem in rows.problems]
        state.cursor, state.runs = rows.cursor, {} if rows.restart else state.runs
        # A run that is not listed has begun since the list was read.
        for run_id in (run_id for run_id in rows.series if run_id not in state.deleted):
            chunk.runs.append(curves := NewPoints({ID: run_id}))
            for key, points in rows.series[run_id].items():
                state.runs.setdefault(run_id, KeySteps()).add(key, points, curves, chunk.warnings)
        yield chunk
    state.runs |= {run_id: KeySteps() for run_id in present if run_id not in state.runs}
    yield Chunk(state, [NewPoints({ID: run}, facts=facts_of(runs[run])) for run in present], step_key="step")


def read_mlflow_database(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new points, and the facts, of every run in `mlflow.db`."""
    try:
        yield from _new_in_database(request, msgspec.convert(cursor, _Database))
    except ValueError as error:
        yield Chunk({}, restart=True, notes=[f"{request.source.files[0]} could not be read: {error}"])
