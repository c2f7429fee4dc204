"""The types that pass between the index and the readers: which files to read, and the points in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from rlboard.naming.conventions import Unit
from rlboard.rundir.status import State
from rlboard.series import EMPTY_SERIES as EMPTY_SERIES
from rlboard.series import Series as Series


class Keys(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The user's choice of columns, for files in which rlboard would guess wrong."""

    step: str | None = None
    returns: str | None = None
    seed: str | None = None
    config: str | None = None
    """One column, or several joined by commas."""
    env: str | None = None
    env_name: str | None = None
    """The environment of runs whose files name none. This is a value, and not a column."""

    def over(self, other: "Keys") -> "Keys":
        """Return these choices, with `other`'s filling the gaps."""
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Keys(*(mine or theirs for mine, theirs in pairs))

    @property
    def config_columns(self) -> list[str]:
        return [name.strip() for name in (self.config or "").split(",") if name.strip()]


FILE = "file"
"""The choice of the file's name as seed, configuration or environment. It is also that name's label."""
ID = "id"
"""The label that holds a run's id in a database of runs, such as MLflow's."""


class LogSource(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One or more log files that are read together, and how to read them."""

    format: str
    """A key of `formats.registry.FORMATS`."""
    files: tuple[str, ...]
    """Paths relative to the run's folder."""
    run: str = ""
    """The part of the file's name that identifies its run, in a folder with a file for each run."""
    prefix: str = ""
    suffix: str = ""
    """`prefix` and `suffix` are added to each of the source's keys."""
    held_out: bool = False
    """Whether its returns come from evaluation, whatever they are called."""
    of_one_seed: bool = False
    """Whether it evaluates a single run, so that a column of seeds or trials numbers the episodes."""
    ignore: tuple[str, ...] = ()
    """Keys that start with one of these are not metrics."""
    copy_of: tuple[str, ...] = ()
    """Files with the same data. This source is read only if they give nothing."""
    header: tuple[str, ...] = ()
    """The names of the columns, for a table that has none."""
    metric: str = ""
    """The metric's name, for a file of one metric that calls it `value` or nothing."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of a canonical metric and the key that stands for it in this file alone."""
    keys: Keys = Keys()


class Survey(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a reader found in a folder: the files, there and in subfolders, that hold its runs."""

    sources: list[LogSource]
    """The logs, in order of preference."""
    config: tuple[str, ...] = ()
    """The files of settings."""
    described_by: tuple[str, ...] = ()
    """Other files that the description depends on. It is made again when one of them changes."""
    owns: tuple[str, ...] = ()
    """Subfolders that are part of the run, and are not searched for other runs."""
    home: str = ""
    """The subfolder that gives the run its id, if all of its results are in that one."""
    part_of: str | None = None
    """Set if the folder is not a run after all: the sibling folder that it belongs to, or "" for none."""


Writer = Literal["rlboard", "start_run", "ray", "other"]
OWN_WRITERS: tuple[Writer, ...] = ("rlboard", "start_run")


class ReadRequest(NamedTuple):
    """What a format is asked to read, and with which choice of columns."""

    folder: Path
    source: LogSource
    keys: Keys = Keys()
    writer: Writer = "other"
    frame_skip: int = 1

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.source.files]


class Facts(msgspec.Struct, omit_defaults=True, gc=False):
    """What a log says about its run apart from the points, as W&B's and MLflow's do."""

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
class NewPoints:
    """The new points of one of the runs in a source."""

    labels: dict[str, str] = field(default_factory=dict)
    """What tells this run from others in the source: a value for each `names.Label` or `=parameter`."""
    launch: int = 1
    """The number of the launch. It goes up each time that training starts from scratch in the same files."""
    series: dict[str, Series] = field(default_factory=dict)
    rewinds: dict[str, int] = field(default_factory=dict)
    """For each key, the step from which a resume has replaced its earlier points."""
    rewind_all: int | None = None
    """The step from which a resume has replaced the earlier points of every key."""
    facts: Facts | None = None
    """The run's facts, which replace those of earlier chunks."""


@dataclass
class Chunk:
    """A piece of new data from a source, and where to go on reading."""

    cursor: Any
    """Where to go on reading. The index passes it back as it is, or from the cache as plain data."""
    runs: list[NewPoints] = field(default_factory=list)
    restart: bool = False
    """Whether to forget all earlier chunks, as when the file was replaced or truncated."""
    warnings: list[str] = field(default_factory=list)
    """Problems in this part of the file. They are added to those of earlier chunks."""
    notes: list[str] = field(default_factory=list)
    """Problems of the whole file as it now is. They replace those of the previous chunk."""
    step_key: str | None = None
    other_step_keys: dict[str, str] = field(default_factory=dict)
    """The step key of each metric that is not logged against `step_key`."""
    unit: Unit | None = None
    """What the steps count, where the name of their key does not tell."""
    columns: list[str] = field(default_factory=list)
    """The keys to choose from, while none is known to be the step."""
    facts: Facts | None = None
    """The facts that hold for every run in the source."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The keys that this format has for canonical metrics."""


Format = Callable[[ReadRequest, Any], Iterator[Chunk]]
"""A function that yields what is new in a source since a cursor. The first cursor is empty."""
