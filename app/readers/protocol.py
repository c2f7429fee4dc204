"""What the index needs of a reader, and what it gets back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.naming.conventions import Unit
from rlboard.rundir.status import State


class Series(NamedTuple):
    """One metric of one run. NaN is a gap, or an unknown time. The index gives it in order of step."""

    step: NDArray[np.int64]
    time: NDArray[np.float64]
    value: NDArray[np.float64]

    def select(self, which: slice | NDArray[Any]) -> "Series":
        return Series(self.step[which], self.time[which], self.value[which])

    def between(self, first: int | None, last: int | None) -> "Series":
        """The points from step `first` to step `last`, both included."""
        start = None if first is None else np.searchsorted(self.step, first, "left")
        stop = None if last is None else np.searchsorted(self.step, last, "right")
        return self.select(slice(start, stop))


EMPTY_SERIES = Series(np.empty(0, np.int64), np.empty(0), np.empty(0))


class Keys(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The user's choice of columns, for files in which a guess would fail."""

    step: str | None = None
    returns: str | None = None
    seed: str | None = None
    config: str | None = None
    """One column, or several joined by commas."""
    env: str | None = None
    env_name: str | None = None
    """Not a column: the environment of runs whose files name none."""

    def over(self, other: "Keys") -> "Keys":
        """These choices, and `other`'s where there is none."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Keys(*(mine or theirs for mine, theirs in pairs))

    @property
    def config_columns(self) -> list[str]:
        return [name.strip() for name in (self.config or "").split(",") if name.strip()]


FILE = "file"
"""As a choice of seed, configuration or environment: the name of each file. Also the label that holds it."""
ID = "id"
"""The label of a run in a database, which has facts of its own."""


class LogSource(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Some files that one format reads together."""

    format: str
    files: tuple[str, ...]
    """From the run's folder."""
    run: str = ""
    """Where a folder has a file for each run: what this one's name says of its run."""
    prefix: str = ""
    suffix: str = ""
    """Each of its keys gets both."""
    held_out: bool = False
    """Its returns are those of evaluations, whatever they are called."""
    of_one_seed: bool = False
    """It evaluates a single run, so that a column of seeds or trials in it numbers the episodes."""
    ignore: tuple[str, ...] = ()
    """Keys that start with one of these are not metrics."""
    copy_of: tuple[str, ...] = ()
    """It repeats these files, and is read only if they give nothing."""
    header: tuple[str, ...] = ()
    """The names of the columns, for a table that has none."""
    metric: str = ""
    """For a file of one metric, which it calls only `value` or not at all: the metric's name."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Canonical metrics, each with the key that stands for it in this file and would not in others."""
    keys: Keys = Keys()


class Survey(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Which files of a folder, and of its subfolders, hold its runs."""

    sources: list[LogSource]
    """In order of preference."""
    config: tuple[str, ...] = ()
    described_by: tuple[str, ...] = ()
    """The other files whose change means a new description."""
    owns: tuple[str, ...] = ()
    """Subfolders that are part of the run, and hold no other."""
    home: str = ""
    """The subfolder that gives the run its id, if all of its results are in that one."""
    part_of: str | None = None
    """For a folder that is no run after all: the one beside it that it belongs to, or "" for none."""


Writer = Literal["rlboard", "start_run", "ray", "other"]
OWN_WRITERS: tuple[Writer, ...] = ("rlboard", "start_run")


class ReadRequest(NamedTuple):
    """What a format is asked to read."""

    folder: Path
    source: LogSource
    keys: Keys = Keys()
    writer: Writer = "other"
    frame_skip: int = 1

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.source.files]


class Facts(msgspec.Struct, omit_defaults=True, gc=False):
    """What a file of results says of a run, beside its points."""

    config: dict[str, Any] = {}
    name: str | None = None
    env: str | None = None
    state: State | None = None
    started: float | None = None
    error: str | None = None
    tags: list[str] = []
    experiment: str | None = None
    group: str | None = None
    warnings: list[str] = []


@dataclass
class Curves:
    """What is new of one of the runs in a source."""

    labels: dict[str, str] = field(default_factory=dict)
    """What tells the run from others in the source: a value for each `names.Label`, or `=parameter`."""
    launch: int = 1
    """It goes up each time that training begins anew in the same files."""
    series: dict[str, Series] = field(default_factory=dict)
    rewinds: dict[str, int] = field(default_factory=dict)
    """The run was resumed: for each key, forget the earlier points at this step and beyond."""
    rewind_all: int | None = None
    """The same, for every key."""
    facts: Facts | None = None
    """They replace those of earlier batches."""


@dataclass
class Chunk:
    """What is new in a source."""

    cursor: Any
    """Where to go on from. It comes back as it is, or from the cache as plain data."""
    runs: list[Curves] = field(default_factory=list)
    restart: bool = False
    """The file was replaced or cut: forget all that came before."""
    warnings: list[str] = field(default_factory=list)
    """About this part of the file."""
    notes: list[str] = field(default_factory=list)
    """About the file as it now is. They replace those of the batch before."""
    step_key: str | None = None
    other_step_keys: dict[str, str] = field(default_factory=dict)
    """For keys that are logged against another step than `step_key`."""
    unit: Unit | None = None
    """What the steps count, where the name of their key does not tell."""
    columns: list[str] = field(default_factory=list)
    """The keys to choose from, while none is known to be the step."""
    facts: Facts | None = None
    """Of every run in the source."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The keys that this format has for canonical metrics."""


Format = Callable[[ReadRequest, Any], Iterator[Chunk]]
"""Gives what is new in a source since a cursor, which is empty at first."""
