"""What differed and what was common: the settings of a task's configurations, and the code of its runs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rlboard.app.index.runs import Run
from rlboard.app.services.report.content import Differences
from rlboard.tables.cells import count_cell
from rlboard.tables.table import Cell, Column, Table
from rlboard.wording import ABSENT, count, some_of

Texts = Mapping[str, str]

_MOST_COLUMNS = 5
_FIRST = ("algorithm", "model", "steps")


def _text(value: Any) -> str:
    """A setting with all of its digits, since rounding could hide a difference."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _split(each: Sequence[Texts]) -> tuple[list[str], list[tuple[str, str]]]:
    """The names whose values differ, and the names and values that all have."""
    names = list(dict.fromkeys(name for texts in each for name in texts))
    is_common = {name: all(texts.get(name) == each[0].get(name) for texts in each) for name in names}
    differing = [name for name in names if not is_common[name]]
    return differing, [(name, each[0][name]) for name in names if is_common[name]]


def _settings_table(labels: Sequence[str], each: Sequence[Texts], names: Sequence[str]) -> Table:
    """Lay the values out in whichever way fits a page's width."""
    if len(names) <= _MOST_COLUMNS:
        titles = ["Configuration", *names]
        rows = [
            [label, *(texts.get(name, ABSENT) for name in names)]
            for label, texts in zip(labels, each, strict=True)
        ]
    elif len(labels) <= _MOST_COLUMNS:
        titles = ["Setting", *labels]
        rows = [[name, *(texts.get(name, ABSENT) for texts in each)] for name in names]
    else:
        titles = ["Configuration", "Its settings that not all share"]
        rows = [
            [label, ", ".join(f"{name}={texts[name]}" for name in names if name in texts)]
            for label, texts in zip(labels, each, strict=True)
        ]
    has_gaps = any(ABSENT in row for row in rows)
    notes = ["A dash means that the configuration has no such setting."] if has_gaps else []
    cells = [list(map(Cell, row)) for row in rows]
    return Table(list(map(Column, titles)), cells, "Settings that differ", notes)


def settings_of(configurations: Sequence[tuple[str, Mapping[str, Any]]]) -> Differences:
    """Compare configurations, each given by its label and its settings."""
    if not configurations:
        return Differences(None, [], ["Nothing was trained on this task."])
    each = [
        {name: _text(settings[name]) for name in (*_FIRST, *sorted(settings)) if name in settings}
        for _, settings in configurations
    ]
    differing, common = _split(each)
    if differing:
        # Last come those that merely belong to one algorithm and not to another.
        differing.sort(key=lambda name: len({texts[name] for texts in each if name in texts}) == 1)
        return Differences(_settings_table([label for label, _ in configurations], each, differing), common)
    note = "There is one configuration." if len(each) == 1 else "No recorded setting differs."
    return Differences(None, common, [note if common else "These runs record no settings."])


def _code_facts(run: Run) -> dict[str, str]:
    code = run.code
    uncommitted = None if code.dirty is None else "yes" if code.dirty else "no"
    own = {"fingerprint": code.fingerprint, "commit": code.commit, "uncommitted changes": uncommitted}
    packages = sorted(run.versions.items(), key=lambda pair: (pair[0] != "rlboard", pair[0]))
    return dict(packages) | {name: value for name, value in own.items() if value}


def _code_notes(runs: Sequence[Run]) -> list[str]:
    notes = []
    if silent := sum(not _code_facts(run) for run in runs):
        notes.append(f"No version is recorded by {silent:,} of {count(len(runs), 'run')}.")
    if any(run.code.fingerprint for run in runs):
        notes.append("The fingerprint is a checksum of the author's own modules and data files.")
    elif all(run.can.queue and not run.code.commit for run in runs):
        notes.append("No code of the author's own is recorded, so there is no fingerprint and no commit.")
    if dirty := sum(bool(run.code.dirty) for run in runs):
        notes.append(f"The commit alone does not give the code of {count(dirty, 'run')}, as it was edited.")
    return notes


def code_of(labelled: Sequence[tuple[str, Run]]) -> Differences:
    """Compare the versions behind runs, each given with the label of its configuration."""
    users: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for label, run in labelled:
        users.setdefault(tuple(_code_facts(run).items()), []).append(label)
    each = [dict(facts) for facts in users]
    differing, common = _split(each)
    notes = _code_notes([run for _, run in labelled])
    if not differing:
        return Differences(None, common, notes)
    rows = []
    for facts, labels in zip(each, users.values(), strict=True):
        versions = ", ".join(f"{name} {facts[name]}" for name in differing if name in facts)
        rows.append([Cell(versions or "not recorded"), count_cell(len(labels)), Cell(some_of(set(labels)))])
    columns = [Column("Version"), Column("Runs", "number"), Column("Of")]
    return Differences(Table(columns, rows, "The runs did not all use the same code"), common, notes)
