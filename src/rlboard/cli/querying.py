"""`list`, `best`, `compare`, `today` and `sql`: straight from the files, with or without a server."""

from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from rlboard.cli.key_options import KeyOptions
from rlboard.cli.options import DataOption, Format, FormatOption
from rlboard.cli.output import print_records, print_rows, tell
from rlboard.cli.query_options import with_query_options
from rlboard.cli.scanning import Dirs, scanned
from rlboard.errors import InvalidInput, RlboardError
from rlboard.processes.cores import usable_cores
from rlboard.queries import RunQuery, Scoring

if TYPE_CHECKING:
    from rlboard.app.analytics.leaderboard import RowKind
    from rlboard.app.index.runs import Run
    from rlboard.app.services.workspace import Workspace

Limit = Annotated[int | None, typer.Option(min=0, help="Print at most this many.")]

_ABOUT = ("name", "env", "algorithm", "model", "seed")
_RANKING = ("rank", "env", "label", "model", "score")


def _found(workspace: "Workspace", wanted: RunQuery, scoring: Scoring) -> list["Run"]:
    from rlboard.app.analytics.filters.listing import find_runs

    return find_runs(workspace.index.snapshot(), wanted, scoring)


@with_query_options
def list_runs(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: Dirs = None,
    limit: Limit = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print runs with their latest step and best return: the newest first, or with any scoring the best."""
    with scanned(data, dirs, wanted, keys) as workspace:
        runs = _found(workspace, wanted, scoring)[:limit]
        records = [
            msgspec.to_builtins(run) | {"best_return": workspace.index.run(run.id).scores["max"]}
            for run in runs
        ]
    scored = ("metric", f"scores.{scoring.score_name}") if scoring.given() else ()
    print_records(records, output, ("id", *_ABOUT, "state", "step", "best_return", *scored))
    if output is Format.TABLE:
        for run in runs:
            for warning in run.warnings:
                tell(f"{run.id}: {warning}")


@with_query_options
def today(
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: Dirs = None,
    limit: Limit = None,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Print the runs that were created today, by this machine's clock, with their recent returns."""
    from rlboard.app.index.scores import recent_mean

    def is_today(run: "Run") -> bool:
        return (
            bool(run.created_at) and midnight <= datetime.fromisoformat(run.created_at or "") < next_midnight
        )

    local = datetime.combine(datetime.now().astimezone().date(), time.min)
    midnight, next_midnight = local.astimezone(), (local + timedelta(days=1)).astimezone()
    with scanned(data, dirs, wanted, keys) as workspace:
        runs = list(filter(is_today, _found(workspace, wanted, scoring)))[:limit]
        records = []
        for run in runs:
            whole = workspace.index.run(run.id)
            [returns] = workspace.index.series([(run.id, whole.metric or "")])
            means = {f"mean_last_{last}": recent_mean(returns, last) for last in (3, 10)}
            overall = {"mean_return": whole.scores["mean"], "best_return": whole.scores["max"]}
            records.append(msgspec.to_builtins(run) | means | overall)
    print_records(
        records, output, (*_ABOUT, "step", "mean_last_3", "mean_last_10", "mean_return", "best_return")
    )


def _ranking_command(by: "RowKind", summary: str, columns: tuple[str, ...]) -> Any:
    def rank(
        wanted: RunQuery,
        scoring: Scoring,
        keys: KeyOptions,
        dirs: Dirs = None,
        limit: Limit = None,
        data: DataOption = None,
        output: FormatOption = Format.TABLE,
    ) -> None:
        from rlboard.app.analytics.leaderboard import leaderboard

        with scanned(data, dirs, wanted, keys) as workspace:
            snapshot = workspace.index.snapshot()
            board = leaderboard(snapshot, wanted, scoring, by, limit)
        records = []
        for row in board.rows:
            run = snapshot.groups[row.group].members[row.runs[0]].run
            whole_run = {
                "seed": run.seed,
                "best_return": run.scores["max"],
                "mean_return": run.scores["mean"],
            }
            more = {"id": run.id, **whole_run} if by == "run" else {}
            records.append(msgspec.to_builtins(row) | more | {"params": run.params})
        with_oracle = output is Format.TABLE and any(row.oracle_return is not None for row in board.rows)
        print_records(records, output, (*columns, "pct_oracle") if with_oracle else columns)
        for each in board.boards if output is Format.TABLE and by == "config" else ():
            tell(f"{each.task.label}, by {each.metric}: {each.headline}")
        for warning in [*board.warnings, *{row.oracle_note for row in board.rows if row.oracle_note}]:
            tell(warning)

    rank.__doc__ = summary
    return with_query_options(rank)


best = _ranking_command(
    "run",
    "Rank single runs within each task, with their best and average return.",
    (*_RANKING, "algorithm", "seed", "best_return", "mean_return", "steps", "id"),
)
compare = _ranking_command(
    "config",
    "Rank configurations within each task: the mean over seeds, with a 95% interval.",
    (*_RANKING, "std", "low", "high", "n", "failed", "training", "cancelled", "steps", "verdict"),
)


@with_query_options
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One SELECT.", show_default=False)],
    wanted: RunQuery,
    scoring: Scoring,
    keys: KeyOptions,
    dirs: Dirs = None,
    limit: Annotated[int, typer.Option(min=0, help="Print at most this many rows.")] = 1_000_000,
    timeout: Annotated[float, typer.Option(min=0.1, max=86_400, help="Seconds before it is stopped.")] = 30,
    data: DataOption = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Query the views runs, metrics, experiments and training_history, in DuckDB's SQL."""
    from rlboard.app.console.service import QueryLimits

    limits = QueryLimits(timeout, limit, answer_bytes=1 << 30, memory_bytes=4 << 30, threads=usable_cores())
    with scanned(data, dirs, wanted, keys) as workspace:
        try:
            answer = workspace.console.query(query, limits, _found(workspace, wanted, scoring))
        except InvalidInput as error:
            # The command was used rightly; it is the query that failed.
            raise RlboardError(str(error)) from error
    print_rows(answer.columns, answer.rows, output)
    if answer.truncated:
        tell(f"Only the first {len(answer.rows):,} rows are shown.")
