"""A study in a report: its verdict, its looks, the seeds that they judged, and its spec."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import msgspec

from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.report import seeds
from rlboard.app.services.report.content import Spec, StudyPart
from rlboard.app.services.studies.study_views import StudyResult, StudySeed, describe_study
from rlboard.study.decision import Pair
from rlboard.study.record import StudyRecord
from rlboard.study.sentences import confidence
from rlboard.tables.cells import count_cell, interval_cell, name_cell, score_cell, score_text, seeds_cell
from rlboard.tables.study import study_tables
from rlboard.tables.table import Cell, Column, Table, notes_of
from rlboard.wording import ABSENT


def _standings(result: StudyResult) -> Iterator[list[Cell]]:
    for look in result.looks:
        for variant in look.variants:
            failed = [f"{variant.failed} failed"] if variant.failed else []
            yield [
                count_cell(look.number),
                name_cell(variant.name, variant.baseline),
                Cell(ABSENT) if variant.baseline else seeds_cell(variant.seeds, *failed),
                score_cell(variant.mean),
                interval_cell(variant.low, variant.high),
                Cell("kept" if variant.name in look.remaining else "dropped"),
            ]


def _finding(pair: Pair) -> str:
    if pair.ahead:
        return f"{pair.ahead} is ahead"
    if pair.equivalent:
        return "equivalent"
    return "not confirmed by a permutation test" if pair.doubted else "too close to call"


def _look_tables(result: StudyResult) -> list[Table]:
    """Each variant at each look, and the tests of the last one."""
    if not (result.looks and result.level):
        return []
    interval = Column(f"{confidence(result.level)} interval", "interval")
    look, amount, mean = (Column(title, "number") for title in ("Look", "Seeds", "Mean"))
    columns = [look, Column("Variant"), amount, mean, interval, Column("Decision")]
    drops = [drop.text for look in result.looks for drop in look.dropped]
    tables = [Table(columns, list(_standings(result)), "Each look", drops)]
    pairs = [
        [
            Cell(f"{pair.a} minus {pair.b}"),
            score_cell(pair.difference),
            interval_cell(pair.low, pair.high),
            Cell(_finding(pair)),
        ]
        for pair in result.looks[-1].pairs
    ]
    if pairs:
        columns = [Column("Pair"), Column("Difference", "number"), interval, Column("Finding")]
        tables.append(Table(columns, pairs, "The tests of the last look"))
    return tables


class ReportedStudy:
    """A study, described once for all the tasks that tell of it."""

    def __init__(self, snapshot: Snapshot, record: StudyRecord) -> None:
        self._snapshot, self.record = snapshot, record
        self._study = describe_study(snapshot, record)

    @cached_property
    def _variant_tables(self) -> dict[str, Table]:
        return dict(zip(self._study.results, study_tables(msgspec.to_builtins(self._study)), strict=True))

    def part(self, env: str) -> StudyPart:
        study, table = self._study, self._variant_tables[env]
        result, verdict = study.results[env], study.verdicts[env].text
        warnings = notes_of(study.hindrance, *result.warnings)
        method = [note for note in table.notes if note not in (verdict, *warnings)]
        return StudyPart(study.name, verdict, replace(table, notes=method), _look_tables(result), warnings)

    def _state(self, seed: StudySeed) -> str:
        if not seed.judged:
            return f"not judged: {seed.state}"
        return seeds.failure(self._snapshot.runs.get(seed.run)) if seed.score is None else seed.state

    def seeds_table(self, env: str) -> Table:
        """Every run that the study queued, with the score that its looks saw."""
        rows = [
            [
                name_cell(variant.name, variant.baseline),
                Cell(ABSENT if seed.seed is None else str(seed.seed)),
                score_cell(seed.score),
                count_cell(seed.step),
                Cell(self._state(seed)),
                Cell(seed.run),
            ]
            for variant in self._study.results[env].variants
            for seed in variant.seeds
        ]
        looks = self._study.results[env].looks
        notes = [
            f"At look {look.number}, a failed seed counted as {score_text(look.failure_score)}."
            for look in looks
            if look.failure_score is not None and any(variant.failed for variant in look.variants)
        ]
        return Table([Column("Variant"), *seeds.COLUMNS[1:]], rows, "Each run", notes)

    def spec(self) -> Spec:
        notes = ["A study picks seeds that its data folder has not used, so a repeat may train on others."]
        if any(variant.confirms for contest in self.record.contests for variant in contest.variants):
            notes.append(
                "Its variants name earlier runs, so it works only in the author's data folder. "
                "Each task's own specs work anywhere."
            )
        return Spec(f"The study {self.record.name}", self.record.spec, notes=notes)
