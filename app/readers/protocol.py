"""What the index needs of a reader, and what it gets back."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.status import State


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


class Description(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """All that a folder says about its run, apart from the points."""

    source: str
    name: str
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
    tags: list[str] = []
    created_at: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    pid: int | None = None
    device: str | None = None
    error: str | None = None
    traceback: str | None = None
    best: Checkpoint | None = None
    warnings: list[str] = []


@dataclass
class Batch:
    cursor: dict[str, Any]
    """Where to go on from. Plain data, since it is kept in the cache."""
    series: dict[str, Series] = field(default_factory=dict)
    restart: bool = False
    """The file was replaced or cut: forget all that came before."""
    rewind_to: int | None = None
    """The run was resumed: forget earlier points at this step and beyond."""
    warnings: list[str] = field(default_factory=list)
    step_key: str | None = None


class Reader(Protocol):
    data_files: tuple[str, ...]
    """The files whose growth means new points."""
    described_by: tuple[str, ...]
    """The files whose change means a new description."""

    def claims(self, names: Collection[str]) -> bool:
        """Whether a folder with these files is a run."""

    def describe(self, folder: Path) -> Description:
        """Never raises for a bad file, which becomes a warning."""

    def read(self, folder: Path, cursor: dict[str, Any]) -> Iterator[Batch]:
        """What is new since `cursor`, which is empty at first."""
