"""`list`, `best`, `compare`, `today` and `sql`: they read the files, whether or not a server runs."""

from datetime import datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from rlboard.cli.comparing import print_comparison
from rlboard.cli.options import DataOption, Format, FormatOption
from rlboard.cli.output import print_document, print_records, print_rows, tell, with_projects
from rlboard.cli.query_options import KeyOptions, with_query_options
from rlboard.cli.scanning import DirsOption, open_for_query
from rlboard.cli.ties import tell_ties
from rlboard.errors import InvalidInput, RlboardError
from rlboard.processes.cores import usable_cores
from rlboard.queries import RunQuery, Scoring
from rlboard.tables.records import query_table

if TYPE_CHECKING:
    from rlboard.app.analytics.leaderboard import RowKind
    from rlboard.app.index.runs import Run
    from rlboard.app.index.snapshot import Snapshot
    from rlboard.app.services.workspace import Workspace

LimitOption = Annotated[int | None, typer.Option(min=0, help="Print at most this many.")]

_RUN_COLUMNS = ("name", "env", "algorithm", "model", "seed")
_RANK_COLUMNS = ("rank", "env", "label", "model", "score")
_COLUMNS_BY = {
    "run": ("algorithm", "seed", "best_return", "mean_return", "steps", "id"),
    "config": ("std", "low", "high", "n", "failed", "training", "cancelled", "steps", "verdict"),
}


def _find_runs(workspace: "Workspace", wanted: RunQuery, scoring: Scoring) -> list["Run"]:
    from rlboard.app.analytics.filters.listing import find_runs

    return find_runs(workspace.index.snapshot(wanted.project), wanted, scoring)


@with_query_options
def list_runs(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: DirsOption = None,
    limit: LimitOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print runs with their latest step and best return: the newest first, or with any scoring the best."""
    with open_for_query(data, dirs, wanted, keys) as workspace:
        matching = _find_runs(workspace, wanted, scoring)
        runs = matching[:limit]
        records = [
            msgspec.to_builtins(run) | {"best_return": workspace.index.run(run.id).scores["max"]}
            for run in runs
        ]
    scored = ("metric", f"scores.{scoring.score_name}") if scoring.given() else ()
    columns = ("id", *_RUN_COLUMNS, "state", "step", "best_return", *scored)
    print_records(
        records, output, columns if wanted.project else with_projects(columns, records), len(matching)
    )
    if output is Format.TABLE or output.is_document:
        for run in runs:
            for warning in run.warnings:
                tell(f"{run.id}: {warning}")


@with_query_options
def today(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: DirsOption = None,
    limit: LimitOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print the runs that were created today, by this machine's clock, with their recent returns."""
    from rlboard.scores import recent_mean

    def is_today(run: "Run") -> bool:
        return bool(run.created_at and midnight <= datetime.fromisoformat(run.created_at) < next_midnight)

    local = datetime.combine(datetime.now().astimezone().date(), time.min)
    midnight, next_midnight = local.astimezone(), (local + timedelta(days=1)).astimezone()
    with open_for_query(data, dirs, wanted, keys) as workspace:
        runs = list(filter(is_today, _find_runs(workspace, wanted, scoring)))
        records = []
        for run in runs[:limit]:
            indexed = workspace.index.run(run.id)
            [returns] = workspace.index.series([(run.id, indexed.metric or "")])
            recent = {f"mean_last_{last}": recent_mean(returns, last) for last in (3, 10)}
            overall = {"mean_return": indexed.scores["mean"], "best_return": indexed.scores["max"]}
            records.append(msgspec.to_builtins(run) | recent | overall)
    means = ("mean_last_3", "mean_last_10", "mean_return")
    print_records(records, output, (*_RUN_COLUMNS, "step", *means, "best_return"), len(runs))


def _print_leaderboard(
    snapshot: "Snapshot",
    wanted: RunQuery,
    scoring: Scoring,
    by: "RowKind",
    limit: int | None,
    data: Path | None,
    output: Format,
) -> None:
    from rlboard.app.analytics.leaderboard import leaderboard
    from rlboard.app.analytics.ranking.criteria import as_the_study_scored
    from rlboard.tables.leaderboard import leaderboard_tables

    scoring = as_the_study_scored(snapshot, wanted, scoring)
    board, columns = leaderboard(snapshot, wanted, scoring, by, limit), (*_RANK_COLUMNS, *_COLUMNS_BY[by])
    if output.is_document:
        print_document(leaderboard_tables(msgspec.to_builtins(board), scoring, by), output)
        return
    records = []
    for row in board.rows:
        run = snapshot.groups[row.group].members[row.runs[0]].run
        record = msgspec.to_builtins(row)
        if by == "run":
            record |= {"id": run.id, "seed": run.seed}
            record |= {"best_return": run.scores["max"], "mean_return": run.scores["mean"]}
        if row.baseline and output is Format.TABLE:
            record["label"] += " (baseline)"
        records.append(record | {"params": run.params})
    with_oracle = output is Format.TABLE and any(row.oracle_return is not None for row in board.rows)
    shown = (*columns, "pct_oracle") if with_oracle else columns
    is_mixed = len({tuple(row.projects) for row in board.rows}) > 1
    print_records(records, output, (*shown, "projects") if is_mixed else shown)
    if output is Format.TABLE and by == "config":
        for task_board in board.boards:
            tell(f"{task_board.task.label}, by {task_board.metric}: {task_board.headline}")
            for verdict in task_board.baselines:
                if verdict.episodes and verdict is not task_board.baseline_verdict:
                    tell(verdict.text)
            tell_ties(msgspec.to_builtins(task_board.ties), data)
        if note := next((task_board.note for task_board in board.boards if task_board.note), None):
            tell(note)
    for warning in [*board.warnings, *{row.oracle_note for row in board.rows if row.oracle_note}]:
        tell(warning)


@with_query_options
def best(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: DirsOption = None,
    limit: LimitOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank single runs within each task, with their best and average return."""
    with open_for_query(data, dirs, wanted, keys) as workspace:
        snapshot = workspace.index.snapshot(wanted.project)
        _print_leaderboard(snapshot, wanted, scoring, "run", limit, data, output)


@with_query_options
def compare(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    pair: Annotated[list[str] | None, typer.Argument(metavar="[A B]", show_default=False)] = None,
    dirs: DirsOption = None,
    limit: LimitOption = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Rank configurations within each task: the mean over seeds, with a 95% interval.

    With A and B, compare those two. Each is a configuration's label or id, or the id of one of its runs.
    """
    if pair and len(pair) != 2:
        raise InvalidInput("", f"name two configurations, or none to rank them all; got {len(pair)}")
    if pair and limit is not None:
        raise InvalidInput("--limit", "cannot go with two configurations")
    with open_for_query(data, dirs, wanted, keys) as workspace:
        snapshot = workspace.index.snapshot(wanted.project)
        if not pair:
            _print_leaderboard(snapshot, wanted, scoring, "config", limit, data, output)
            return
        comparison = print_comparison(snapshot, wanted, scoring, pair, output)
    if output is Format.TABLE:
        tell_ties(msgspec.to_builtins(comparison.ties), data)


@with_query_options
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT.", show_default=False)],
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: DirsOption = None,
    limit: Annotated[int, typer.Option(min=0, help="Print at most this many rows.")] = 1_000_000,
    timeout: Annotated[float, typer.Option(min=0.1, max=86_400, help="Seconds before it is stopped.")] = 30,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Query the views runs, metrics, experiments and training_history, in DuckDB's SQL."""
    from rlboard.app.console.service import QueryLimits

    limits = QueryLimits(timeout, limit, answer_bytes=1 << 30, memory_bytes=4 << 30, threads=usable_cores())
    with open_for_query(data, dirs, wanted, keys) as workspace:
        try:
            answer = workspace.console.query(query, limits, _find_runs(workspace, wanted, scoring))
        except InvalidInput as error:
            # The command was used rightly; it is the query that failed.
            raise RlboardError(str(error)) from error
    if output.is_document:
        print_document([query_table(answer.columns, answer.rows, answer.truncated)], output)
        return
    print_rows(answer.columns, answer.rows, output)
    if answer.truncated:
        tell(f"Only the first {len(answer.rows):,} rows are shown.")
