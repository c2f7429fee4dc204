"""Builds a report's section on each task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from rlboard.app.analytics.filters.selection import SelectedTask
from rlboard.app.analytics.leaderboard import Leaderboard, build_leaderboard
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.grouping.groups import Group
from rlboard.app.services.report.content import TaskSection
from rlboard.app.services.report.curves import curves_of
from rlboard.app.services.report.differences import code_of, settings_of
from rlboard.app.services.report.method import method_of
from rlboard.app.services.report.seeds import seeds_table
from rlboard.app.services.report.specs import specs_of
from rlboard.app.services.report.studies import ReportedStudy
from rlboard.app.services.report.weights import best_weights
from rlboard.app.services.workspace import Workspace
from rlboard.tables.leaderboard import board_table
from rlboard.tables.table import MOST_ROWS, Table, notes_of
from rlboard.wording import count

_MOST_RUN_WARNINGS = 50
_ONLY_LISTED = "This task is listed and not drawn. A report of fewer tasks has its curves."


def _ranking(result: TaskResult, leaderboard: Leaderboard) -> Table:
    """The leaderboard's own table, without the headline, which the section starts with."""
    [summary] = leaderboard.boards
    rows = msgspec.to_builtins(leaderboard.rows)
    table = board_table(msgspec.to_builtins(summary), rows, result.board.scoring)
    return replace(table, notes=[note for note in table.notes if note != summary.headline])


def _on_fresh_seeds(result: TaskResult) -> TaskResult | None:
    """The result of the runs that confirm the board's rows, if there are any."""
    if (fresh := result.fresh) is None:
        return None
    return TaskResult(fresh.snapshot, SelectedTask(fresh.task, [], list(fresh.groups)), fresh.scoring)


def _run_warnings(groups: Sequence[Group]) -> Iterator[str]:
    """The warnings of single runs, such as of lines that could not be read. Equal ones are joined."""
    runs: dict[str, list[str]] = {}
    for group in groups:
        for member in group.members.values():
            for warning in member.run.warnings:
                runs.setdefault(warning, []).append(member.run.id)
    for warning, (first, *others) in list(runs.items())[:_MOST_RUN_WARNINGS]:
        yield f"{first} and {count(len(others), 'other run')}: {warning}" if others else f"{first}: {warning}"
    if len(runs) > _MOST_RUN_WARNINGS:
        more = count(len(runs) - _MOST_RUN_WARNINGS, "more warning")
        yield f"Single runs have {more}, which the command rlboard list prints."


def _unlisted_warning(total: int) -> str | None:
    if total <= MOST_ROWS:
        return None
    return (
        f"The verdict is over all {total:,} configurations, but only the best {MOST_ROWS:,} are listed, "
        "with their settings and seeds."
    )


def task_section(
    workspace: Workspace,
    result: TaskResult,
    studies: Sequence[ReportedStudy],
    is_study: bool,
    is_drawn: bool,
) -> TaskSection:
    """Describe one task. With `is_study`, the one study's verdict, table and seeds replace the board's."""
    board, env = result.board, result.board.task.env or ""
    leaderboard = build_leaderboard([result], MOST_ROWS)
    [summary] = leaderboard.boards
    rows = board.all_rows[:MOST_ROWS]
    trained = [(board.label(row), row.group) for row in rows]
    baselines = [(row.label, row.group) for row in result.baselines.rows]
    parts = [study.part(env) for study in studies]
    warnings = [*leaderboard.warnings, _unlisted_warning(len(board.all_rows))]
    everything = [(board.label(row), row.group) for row in board.all_rows] + baselines

    if is_study:
        verdict, other_verdicts = parts[0].verdict, []
        tables, seeds = [], [studies[0].seeds_table(env)]
        warnings, parts = [*parts[0].warnings, *warnings], [replace(parts[0], warnings=[])]
    else:
        verdict = summary.headline
        other_verdicts = [against.text for against in summary.baselines if against.text not in verdict]
        tables = [_ranking(result, leaderboard)]
        seeds = [seeds_table(board, rows, "Each run")] if rows else []
    if fresh := _on_fresh_seeds(result):
        repeated = build_leaderboard([fresh], MOST_ROWS)
        tables.append(replace(_ranking(fresh, repeated), caption="Trained again, on fresh seeds"))
        seeds.append(seeds_table(fresh.board, fresh.board.all_rows, "Each run on a fresh seed"))
        warnings += [f"On fresh seeds: {warning}" for warning in repeated.warnings]
        everything += [(fresh.board.label(row), row.group) for row in fresh.board.all_rows]

    figure, figure_notes = curves_of(board, board.all_rows) if is_drawn else (None, [_ONLY_LISTED])
    specs, spec_notes = specs_of(workspace, [*trained, *baselines])
    return TaskSection(
        title=board.task.label,
        verdict=verdict,
        other_verdicts=other_verdicts,
        warnings=notes_of(*warnings, *_run_warnings([group for _, group in everything])),
        figure=figure,
        figure_notes=figure_notes,
        tables=[table for table in tables if table.rows],
        studies=parts,
        settings=settings_of([(label, group.first.settings) for label, group in trained]),
        code=code_of([(label, one.run) for label, group in everything for one in group.members.values()]),
        seeds=seeds,
        weights=best_weights(workspace.index, result),
        method=method_of(result, summary, is_study),
        specs=specs,
        spec_notes=spec_notes,
    )
