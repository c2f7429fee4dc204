"""What a report says, with nothing of how it looks. All of its text is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rlboard.figures.figure import Figure
from rlboard.tables.table import Table

Facts = Sequence[tuple[str, str]]
"""Names, each with its value."""


@dataclass(frozen=True)
class Differences:
    """What some configurations or runs differ in, if anything, and what all of them have in common."""

    table: Table | None
    common: Facts
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Weights:
    """Where a task's best weights are, and the command that fetches them."""

    facts: Facts
    command: str | None
    notes: Sequence[str]


@dataclass(frozen=True)
class Spec:
    """The content of a spec file, and the `rlboard` command that takes it."""

    title: str
    fields: dict[str, Any]
    command: Literal["submit", "baseline"] = "submit"
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class StudyPart:
    """A study on one environment."""

    name: str
    verdict: str
    variants: Table
    looks: Sequence[Table]
    warnings: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class TaskSection:
    """Everything about one task."""

    title: str
    verdict: str
    other_verdicts: Sequence[str]
    """Those against baselines that the verdict does not tell of."""
    warnings: Sequence[str]
    figure: Figure | None
    figure_notes: Sequence[str]
    tables: Sequence[Table]
    studies: Sequence[StudyPart]
    settings: Differences
    code: Differences
    seeds: Sequence[Table]
    weights: Weights
    method: Sequence[str]
    specs: Sequence[Spec]
    spec_notes: Sequence[str]


@dataclass(frozen=True)
class AggregateSection:
    """The ranking across environments."""

    verdict: str
    tables: Sequence[Table]
    figure: Figure | None


@dataclass(frozen=True, kw_only=True)
class Report:
    """A report of a project, a study or a selection."""

    title: str
    facts: Facts
    notes: Sequence[str]
    """What holds for the whole report, and what it leaves out."""
    tasks: Sequence[TaskSection]
    aggregate: AggregateSection | None
    specs: Sequence[Spec]
    """Those of whole studies and sweeps, which may span several tasks."""
