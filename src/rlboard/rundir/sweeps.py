"""`sweeps/<id>.json`: a sweep's runs, and the selections of its population or the trials of its search."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec

from rlboard.credentials import hide_credentials
from rlboard.rundir.experiments import ExperimentRecord, read_record, record_path
from rlboard.rundir.layout import DataFolder, slug
from rlboard.rundir.trials import Refusal, Trial

TUNING_FORMAT = 2
"""The format version of a `tpe` sweep, which an older release would take to have ended between trials."""


@dataclass(frozen=True)
class Copy:
    """A member's copying of a donor, and its new parameters. Both are positions in the sweep's runs."""

    step: int
    member: int
    donor: int
    params: dict[str, Any]


class Round(msgspec.Struct, frozen=True):
    """One selection, at the end of an interval. A member that had ended or had no return has no score."""

    step: int
    scores: list[float | None]
    failed: list[int] = []
    copies: list[Copy] = []
    at: str = ""
    reason: str = ""
    """Why nobody copied, if nobody did."""


class SweepRecord(ExperimentRecord, kw_only=True):
    """The contents of a sweep's file."""

    NOUN: ClassVar[str] = "sweep"
    FOLDER: ClassVar[str] = "sweeps"
    NEWEST_FORMAT: ClassVar[int] = TUNING_FORMAT

    spec: dict[str, Any]
    steps: int
    initial: list[dict[str, Any]]
    """Each run's starting values of the parameters that are searched."""
    rounds: list[Round] = []
    trials: list[Trial] = []
    """This field and the rest are those of a `tpe` sweep."""
    refused: list[Refusal] = []
    ended_early: str | None = None
    """Why it has fewer trials than its spec asks for."""
    study: str | None = None
    """The id of the study that ends it, once that has started."""

    def without_credentials(self) -> Self:
        spec, initial = hide_credentials(self.spec), hide_credentials(self.initial)
        return msgspec.structs.replace(self, spec=spec, initial=initial)

    @property
    def seeds_per_trial(self) -> int:
        return len(self.spec["base"].get("seeds") or [0])

    @property
    def lineage(self) -> list[Copy]:
        """Every copy that has been made, in order."""
        return [copy for past in self.rounds for copy in past.copies]


def new_sweep_id(method: str, env: str) -> str:
    return f"{slug(f'{method}-{env}')}-{secrets.token_hex(4)}"


def sweep_path(data: DataFolder, sweep_id: str) -> Path:
    return record_path(data, SweepRecord, sweep_id)


def read_sweep(data: DataFolder, sweep_id: str) -> SweepRecord:
    """Read a sweep, with credentials hidden. Raises `NotFound`, or `WrongState` for an unusable file."""
    return read_record(data, SweepRecord, sweep_id)
