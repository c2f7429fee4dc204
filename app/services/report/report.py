"""Makes the report of a project, a study or a selection."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import rlboard
from rlboard.app.analytics.filters.selection import ChosenRuns
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.index.runs import Run
from rlboard.app.services.report.aggregate import aggregate_section
from rlboard.app.services.report.content import Facts, Report, Spec
from rlboard.app.services.report.html import report_html
from rlboard.app.services.report.privacy import for_others
from rlboard.app.services.report.selection import Subject, describe_options, find_subject
from rlboard.app.services.report.studies import ReportedStudy
from rlboard.app.services.report.tasks import task_section
from rlboard.app.services.workspace import Workspace
from rlboard.errors import NotFound, WrongState
from rlboard.projects import NO_PROJECT
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.rundir.sweeps import read_sweep
from rlboard.wording import count

MOST_TASKS_DRAWN = 12
"""A figure costs as much time as a few hundred runs do."""


def _runs_of(result: TaskResult) -> Iterator[Run]:
    fresh = result.fresh.groups if result.fresh else ()
    for group in (*result.board.groups, *fresh, *(row.group for row in result.baselines.rows)):
        yield from (member.run for member in group.members.values())


def _title(subject: Subject) -> str:
    query = subject.query
    if subject.study:
        return f"The study {subject.study.name}"
    if subject.sweep:
        return f"The sweep {subject.sweep.name}"
    if query.project not in (None, NO_PROJECT):
        return f"Results of the project {query.project}"
    if len(subject.results) == 1:
        return f"Results on {subject.results[0].board.task.label}"
    return f"Results on {count(len(subject.results), 'task')}"


def _facts(subject: Subject, runs: Sequence[Run]) -> Facts:
    query = subject.query
    selection = query.given() | subject.scoring.given()
    if isinstance(query, ChosenRuns):
        selection |= {
            name: f"{len(selection[name]):,} chosen" for name in selection.keys() & {"runs", "groups"}
        }
    return [
        ("Covers", f"{count(len(runs), 'run')} on {count(len(subject.results), 'task')}"),
        ("Selection", describe_options(selection) or "every run"),
        ("Made", f"{datetime.now(UTC):%Y-%m-%d} (UTC), by rlboard {rlboard.__version__}"),
    ]


def _notes(workspace: Workspace, subject: Subject, runs: Sequence[Run]) -> Iterator[str]:
    if active := sum(run.state in ACTIVE_STATES for run in runs):
        yield f"With {count(active, 'run')} yet to finish, these results may change."
    if subject.query.filters().keys() - {"env", "no_env", "task", "study", "sweep"}:
        yield "This is a selection. Its verdicts allow only for the runs that are in it."
    if len(subject.results) > MOST_TASKS_DRAWN:
        yield (
            f"Curves are drawn for the first {MOST_TASKS_DRAWN} of {len(subject.results):,} tasks. "
            "The others have everything else."
        )
    if not subject.query.given():
        skipped = [file for files in list(workspace.index.finder.skipped.values()) for file in files]
        if unread := sum(not file.is_routine for file in skipped):
            yield f"{count(unread, 'file')} could not be read as runs. The command rlboard folders says why."


def _sweep_specs(workspace: Workspace, subject: Subject, runs: Sequence[Run]) -> Iterator[Spec]:
    """That of the sweep that was asked for, and those of populations, which no spec of a run repeats."""
    populations = sorted({run.sweep for run in runs if run.search and run.sweep})
    for sweep_id in dict.fromkeys(filter(None, [subject.query.sweep, *populations])):
        # A population's runs may have been copied here without its record. Their own specs say what they are.
        with suppress(NotFound, WrongState):
            record = read_sweep(workspace.data, sweep_id)
            yield Spec(f"The sweep {record.name}", record.spec)


def build_report(workspace: Workspace, subject: Subject) -> Report:
    """Gather everything that the report says."""
    studies: dict[str, ReportedStudy] = {}
    sections = []
    for place, result in enumerate(subject.results):
        records = [subject.study] if subject.study else [study.record for study in result.studies]
        for record in records:
            if record.id not in studies:
                # With every run, since some of a study's may have been moved to another project.
                studies[record.id] = ReportedStudy(workspace.index.snapshot(), record)
        own = [studies[record.id] for record in records]
        sections.append(task_section(workspace, result, own, bool(subject.study), place < MOST_TASKS_DRAWN))
    runs = list({run.id: run for result in subject.results for run in _runs_of(result)}.values())
    return Report(
        title=_title(subject),
        facts=_facts(subject, runs),
        notes=list(_notes(workspace, subject, runs)),
        tasks=sections,
        aggregate=aggregate_section(subject, runs),
        specs=[*_sweep_specs(workspace, subject, runs), *(study.spec() for study in studies.values())],
    )


def make_report(
    workspace: Workspace,
    query: RunQuery,
    scoring: Scoring,
    runs: Sequence[str] = (),
    groups: Sequence[str] = (),
    keep_paths: bool = False,
) -> str:
    """The HTML of a report of what the query selects, or of the `runs` or `groups` among that."""
    report = build_report(workspace, find_subject(workspace, query, scoring, runs, groups))
    return report_html(for_others(report, keep_paths))
