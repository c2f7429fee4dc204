"""`studies/<id>.json`: a study's plan, every score that it has judged, and what it has decided."""

import secrets
from typing import Any, ClassVar

import msgspec

from rlboard.queries import Scoring
from rlboard.rundir.experiments import ExperimentRecord, read_record
from rlboard.rundir.layout import DataFolder, slug
from rlboard.study.decision import Decision
from rlboard.study.design import seeds_at_looks


class Variant(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One variant on one environment."""

    name: str
    template: str
    """The name of its config among the study's templates."""
    steps: int
    """Of each of its runs."""
    baseline: bool = False
    confirms: str | None = None
    """For a board's row that is trained again, the row's group."""
    positions: list[int] = []
    """For each seed that has been queued, its run's position in the study's `runs`."""
    scores: list[float | None] = []
    """For each seed that has been judged, its score. None is a failure."""
    episodes: list[list[float] | None] = []
    """While a study with a baseline goes on: each judged seed's value on each test episode."""

    @property
    def pending(self) -> list[int]:
        """The positions of the runs that have not been judged."""
        return self.positions[len(self.scores) :]


class Contest(msgspec.Struct, kw_only=True):
    """The part of a study on one environment, which has its own looks and its own verdict."""

    env: str
    scoring: Scoring
    margin: float | None
    seeds: list[int]
    """All that a variant may come to train on, in order. Every variant has the same."""
    variants: list[Variant]
    decision: Decision | None = None
    """As of the last look. None before the first."""
    notes: list[str] = []
    """What a reader should know: how the variants differ, and each seed that had to be trained again."""

    @property
    def looks_taken(self) -> int:
        return len(self.decision.looks) if self.decision else 0

    @property
    def has_ended(self) -> bool:
        return self.decision is not None and self.decision.outcome != "continue"

    @property
    def has_baseline(self) -> bool:
        return any(variant.baseline for variant in self.variants)

    @property
    def live(self) -> list[Variant]:
        """The variants that have not been dropped."""
        decision = self.decision
        return [one for one in self.variants if decision is None or one.name in decision.remaining]

    @property
    def active_variants(self) -> list[Variant]:
        """The variants that another look will judge."""
        return [] if self.has_ended else self.live

    @property
    def pending(self) -> list[int]:
        """The positions of the runs that a look may yet judge."""
        return [position for variant in self.active_variants for position in variant.pending]


class StudyRecord(ExperimentRecord, kw_only=True):
    """The contents of a study's file."""

    NOUN: ClassVar[str] = "study"
    FOLDER: ClassVar[str] = "studies"

    spec: dict[str, Any]
    """As it was submitted, with credentials hidden."""
    project: str | None = None
    """As it was submitted. Its runs may have been moved since."""
    sweep: str | None = None
    """The sweep whose best trials it compares."""
    batch: int
    min_seeds: int
    max_seeds: int
    looks_allowed: int | None = None
    """For a study that waits after each look: how many it has been told to take."""
    seeds_at_a_time: int | None = None
    """If each request adds fewer seeds than a batch, how many. A look then follows every few requests."""
    contests: list[Contest]

    @property
    def schedule(self) -> list[int]:
        return seeds_at_looks(self.batch, self.min_seeds, self.max_seeds)

    @property
    def manual_schedule(self) -> list[int]:
        """For a manual study: the seeds that each live variant has after each request to go on."""
        step = self.seeds_at_a_time
        return list(range(step, self.max_seeds + 1, step)) if step else self.schedule

    def seeds_due(self, contest: Contest) -> int:
        """The seeds that each live variant is to have queued by now, in a contest that goes on."""
        if self.looks_allowed is None:
            return self.schedule[contest.looks_taken]
        return self.manual_schedule[self.looks_allowed - 1]

    def next_batch(self, contest: Contest, variant: Variant) -> list[int]:
        """The positions of the variant's runs that the next look judges. Later ones may be queued too."""
        if variant not in contest.active_variants:
            return []
        return variant.positions[len(variant.scores) : self.schedule[contest.looks_taken]]

    def is_batch_queued(self, contest: Contest) -> bool:
        """Whether all the runs of a contest's next look have been queued."""
        trained = (variant for variant in contest.live if not variant.baseline)
        return not contest.has_ended and all(
            len(variant.positions) >= self.schedule[contest.looks_taken] for variant in trained
        )

    def is_waiting(self, contest: Contest) -> bool:
        """Whether a contest could go on, but has not been told to take its next look."""
        is_held = self.looks_allowed is not None and contest.looks_taken >= self.looks_allowed
        if self.seeds_at_a_time:
            allowed = self.seeds_at_a_time * (self.looks_allowed or 0)
            is_held = not self.is_open and all(len(one.positions) >= allowed for one in contest.live)
        return is_held and not (contest.has_ended or self.cancelled)


def new_study_id(name: str) -> str:
    return f"{slug(f'study-{name}')}-{secrets.token_hex(4)}"


def read_study(data: DataFolder, study_id: str) -> StudyRecord:
    """Raises `NotFound`, or `WrongState` for an unusable file."""
    return read_record(data, StudyRecord, study_id)
