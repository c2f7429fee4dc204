"""A report's ranking across environments."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from rlboard.app.analytics.aggregate.aggregate import aggregate
from rlboard.app.analytics.aggregate.competitors import AggregateBy
from rlboard.app.analytics.figures.aggregate import aggregate_figure
from rlboard.app.index.grouping.groups import Group
from rlboard.app.index.runs import Run
from rlboard.app.services.report.content import AggregateSection
from rlboard.app.services.report.selection import Subject
from rlboard.tables.aggregate import aggregate_table, aggregate_verdict


def _variant_names(subject: Subject) -> Callable[[Group], str]:
    """A study's boards are labelled with its variants' names."""
    boards = {result.board.task.env: result.board for result in subject.results}
    return lambda group: boards[group.first.run.env].group_labels[group.id]


def aggregate_section(subject: Subject, runs: Sequence[Run]) -> AggregateSection | None:
    """Rank the algorithms across the environments, or the configurations of one, or a study's variants."""
    trained = [run for run in runs if run.env and not run.baseline]
    if len({run.env for run in trained}) < 2:
        return None
    by: AggregateBy = "algorithm"
    if subject.study or len({run.algorithm for run in trained}) == 1:
        by = "config"
    scoring = subject.study.contests[0].scoring if subject.study else subject.scoring
    name_of = _variant_names(subject) if subject.study else None
    result = aggregate(subject.snapshot, subject.query, scoring, by, name_of=name_of)
    record = msgspec.to_builtins(result)
    verdict = aggregate_verdict(record)
    if len(result.envs) < 2 or verdict is None:
        ranked = "algorithm" if by == "algorithm" else "configuration"
        verdict = (
            f"There is no ranking across environments, as too few {ranked}s have scores on the same ones."
        )
        return AggregateSection(verdict, [], None)
    tables = [aggregate_table(record, scoring, by)]
    if result.improvements:
        pairs = aggregate_table(record, scoring, by, table="improvements")
        tables.append(replace(pairs, notes=[note for note in pairs.notes if note not in result.warnings]))
    # The table has all of the aggregate's warnings, so the figure keeps only its own.
    figure = aggregate_figure(replace(result, warnings=[]))
    return AggregateSection(verdict, tables, figure if figure.panels else None)
