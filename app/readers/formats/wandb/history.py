"""The history and settings in W&B's `run-*.wandb` files. A run that was resumed has several."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from rlboard.app.readers.formats.limits import MAX_PROBLEMS
from rlboard.app.readers.formats.tables.json_rows import parse_lines
from rlboard.app.readers.formats.tables.runs import NewRows, read_rows
from rlboard.app.readers.formats.tables.table import Table
from rlboard.app.readers.formats.tail import Block, Position, follow
from rlboard.app.readers.formats.wandb.wandb_records import WandbBlock, next_block
from rlboard.app.readers.protocol import Chunk, Facts, Keys, ReadRequest
from rlboard.naming.names import is_return
from rlboard.rundir.status import State

# W&B gives 255 for Ctrl-C.
_STATES: dict[int, State] = {0: "finished", 255: "cancelled"}
_SAMPLE_RETURNS = ("episode_return", "train/episode_return", "charts/episodic_return")


class _Log(msgspec.Struct, omit_defaults=True):
    positions: list[Position] = []
    """The position in each file that has been begun."""
    rows: int = 0
    facts: Facts = msgspec.field(default_factory=Facts)
    step_metric: str | None = None
    """The key that `define_metric` has made the step of the returns."""
    problems: list[str] = []


class _State(msgspec.Struct, omit_defaults=True):
    rows: Any = {}
    step_metric: str | None = None


class _FileChanged(Exception):
    """A file was rewritten, or has grown after a later one was begun."""


class _StepMetricChanged(Exception):
    """The log has named a step metric, so its rows must be read again against that."""


def _with_facts_of(block: WandbBlock, facts: Facts) -> Facts:
    now = msgspec.structs.replace(
        facts,
        config=facts.config | block.config,
        name=block.name or facts.name,
        started=facts.started or block.started,
        experiment=block.project or facts.experiment,
        group=block.group or facts.group,
        tags=facts.tags if block.tags is None else block.tags,
    )
    if block.exit_code is not None:
        now.state = _STATES.get(block.exit_code, "failed")
        now.error = f"it exited with the status {block.exit_code}" if now.state == "failed" else None
    elif block.run_id and block.started and block.started != facts.started:
        now.state, now.error = None, None
    return now


def _step_of_returns(step_metrics: dict[str, str]) -> str | None:
    for pattern, step in step_metrics.items():
        if is_return(pattern) or any(fnmatchcase(key, pattern) for key in _SAMPLE_RETURNS):
            return step
    return None


def _rows_of_file(request: ReadRequest, place: int, log: _Log) -> Iterator[NewRows]:
    name = request.source.files[place]
    *earlier, position = (log.positions + [Position()] * (place + 1))[: place + 1]
    with follow(request.folder / name, position) as tail:
        if tail.restarted:
            raise _FileChanged
        while block := next_block(tail):
            if place < len(log.positions) - 1:
                raise _FileChanged
            count = block.history.count(b"\n")
            table = parse_lines(Block(block.history, log.rows + 1, count, Position()))
            log.positions, log.rows = [*earlier, tail.position()], log.rows + count
            log.facts = _with_facts_of(block, log.facts)
            log.step_metric = log.step_metric or _step_of_returns(block.step_metrics)
            log.problems = (log.problems + [f"{name} {text}" for text in block.problems])[:MAX_PROBLEMS]
            yield NewRows(table, log, offset=tail.offset)


def _new_rows(request: ReadRequest, cursor: Any) -> Iterator[NewRows]:
    log = msgspec.convert(cursor, _Log)
    try:
        for place in range(len(request.source.files)):
            yield from _rows_of_file(request, place, log)
    except ValueError as error:
        yield NewRows(Table.from_rows([]), log, notes=[f"could not be read: {error}"])
    except _FileChanged:
        yield NewRows(Table.from_rows([]), {}, restart=True)
        yield from _new_rows(request, {})


def _chunks(request: ReadRequest, state: _State) -> Iterator[Chunk]:
    def read(cursor: Any) -> Iterator[NewRows]:
        for rows in _new_rows(request, cursor):
            step_metric = msgspec.convert(rows.cursor, _Log).step_metric
            if step_metric and step_metric != state.step_metric:
                raise _StepMetricChanged(step_metric)
            yield rows

    keys = request.keys.over(Keys(step=state.step_metric))
    for chunk in read_rows(read, request._replace(keys=keys), state.rows):
        log = msgspec.convert(chunk.cursor.cursor, _Log)
        state.rows, chunk.cursor, chunk.facts = chunk.cursor, state, log.facts
        chunk.warnings = [warning.replace(" line ", " row ", 1) for warning in chunk.warnings]
        chunk.notes += log.problems
        yield chunk


def read_wandb(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new rows of a run's history, as a table, along with its settings and state."""
    try:
        yield from _chunks(request, msgspec.convert(cursor, _State))
    except _StepMetricChanged as found:
        state = _State(step_metric=str(found))
        yield Chunk(state, restart=True)
        yield from _chunks(request, state)
