"""What the index needs of a reader, and what it gets back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.commands import Event
from rlboard.rundir.status import State
from rlboard.usercode.record import Code

OWN_SOURCES = ("rlboard", "start_run")
"""Of runs whose folders rlboard wrote."""


class Series(NamedTuple):
    """One metric of one run, with steps that never fall. NaN is a gap, or an unknown time."""

    step: NDArray[np.int64]
    time: NDArray[np.float64]
    value: NDArray[np.float64]

    def select(self, which: slice | NDArray[np.bool_]) -> "Series":
        return Series(self.step[which], self.time[which], self.value[which])

    def between(self, first: int | None, last: int | None) -> "Series":
        """The points from step `first` to step `last`, both included."""
        start = None if first is None else np.searchsorted(self.step, first, "left")
        stop = None if last is None else np.searchsorted(self.step, last, "right")
        return self.select(slice(start, stop))


EMPTY_SERIES = Series(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Part(msgspec.Struct, frozen=True, gc=False):
    """A run as it was when it first finished, or finished again, before it was extended."""

    until: int | None
    """Its last step then. None while the extension has not begun."""
    steps: int | None
    params: dict[str, Any]
    changes: list[str]
    code: Code
    earlier_code: list[tuple[str | None, int | None]]
    best: Checkpoint | None


class Description(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """All that a folder says about its run, apart from the points."""

    source: str
    name: str
    is_named: bool = False
    """Its configuration has that name, and rlboard did not make it up."""
    state: State = "unknown"
    env: str | None = None
    algorithm: str | None = None
    model: str | None = None
    seed: int | str | None = None
    steps: int | None = None
    params: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    evaluation: dict[str, Any] = {}
    details: dict[str, Any] = {}
    """Keys of its configuration file that are ids, times or paths, and so no part of what was trained."""
    confirms: str | None = None
    """The group that it repeats on a fresh seed."""
    confirms_sweep: str | None = None
    """The sweep that it does so for, "" for none, or None if it does not say."""
    code: Code = Code()
    earlier_code: list[tuple[str | None, int | None]] = []
    """Each version of the environment's code that it has left, and at what step, once that has happened."""
    versions: dict[str, str] = {}
    """Of the packages that were installed at submission."""
    parts: list[Part] = []
    sweep: str | None = None
    member: int | None = None
    search: dict[str, Any] | None = None
    """For a member of a population: the method and its settings."""
    schedule: list[dict[str, Any]] = []
    tags: list[str] = []
    created_at: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    pid: int | None = None
    device: str | None = None
    backend: str | None = None
    node: str | None = None
    solved_step: int | None = None
    error: str | None = None
    traceback: str | None = None
    best: Checkpoint | None = None
    events: list[Event] = []
    changes: list[str] = []
    """How it has differed from its present `params` and `steps`."""
    warnings: list[str] = []
    provisional: bool = False
    """It may stop being true while no file changes, as when a process dies."""
    family: str | None = None
    """Its path without the seed, where only that says which runs are its fellow seeds."""
    alone: bool = False
    """Too little is known to say that it is a seed of any other run."""

    @property
    def own_format(self) -> bool:
        return self.source in OWN_SOURCES


class Keys(NamedTuple):
    """The user's choice, for files in which a guess would fail."""

    step: str | None = None
    returns: str | None = None


@dataclass
class Batch:
    cursor: dict[str, Any]
    """Where to go on from. Plain data, since it is kept in the cache."""
    series: dict[str, Series] = field(default_factory=dict)
    restart: bool = False
    """The file was replaced or cut: forget all that came before."""
    rewind_to: int | None = None
    """The run was resumed: forget earlier points at this step and beyond."""
    rewinds: dict[str, int] = field(default_factory=dict)
    """The same, for single keys."""
    warnings: list[str] = field(default_factory=list)
    """About this part of the file."""
    notes: list[str] = field(default_factory=list)
    """About the file as it now is. They replace those of the batch before."""
    step_key: str | None = None
    columns: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    """The keys that this format has for canonical metrics."""


Format = Callable[[Sequence[Path], dict[str, Any], Keys], Iterator[Batch]]
"""Gives what is new in some files since a cursor, which is empty at first."""


class Source(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    format: str
    files: tuple[str, ...]
    prefix: str = ""
    ignore: tuple[str, ...] = ()
    """Keys that start with one of these are not metrics."""
    copy_of: tuple[str, ...] = ()
    """It repeats these files, and is read only if they give nothing."""


class Survey(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    sources: list[Source]
    """In order of preference."""
    config: tuple[str, ...] = ()
    described_by: tuple[str, ...] = ()
    """The other files whose change means a new description."""
    owns: tuple[str, ...] = ()
    """Subfolders that are part of the run, and hold no other."""


class Listing(NamedTuple):
    path: Path
    files: Mapping[str, str]
    """By their names in lower case, in order."""
    folders: Sequence[str]
    parent_files: Sequence[str]
    keys: Keys

    def named(self, lower_case: str) -> tuple[str, ...]:
        return (self.files[lower_case],) if lower_case in self.files else ()


class Reader(Protocol):
    def survey(self, listing: Listing) -> Survey | None:
        """Which files hold the run, if this folder is one of the reader's kind."""

    def describe(self, folder: Path, survey: Survey) -> Description:
        """A bad file becomes a warning."""
