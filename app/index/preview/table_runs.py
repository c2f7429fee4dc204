"""A preview of the runs that tables would give under a choice of columns. It does not touch the index."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rlboard.app.index.grouping.members import members_of
from rlboard.app.index.ingest.discovery import DiscoveredFolder, FolderFinder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges, stamps_of
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.preview.table_head import TABLE_FORMATS
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.formats.tail import BLOCK_BYTES, Position, new_lines
from rlboard.app.readers.protocol import Keys, LogSource
from rlboard.app.readers.values import clean_text
from rlboard.naming.conventions import Unit
from rlboard.usercode.data_files import Stamp

MOST_TABLES = 12


@dataclass(frozen=True)
class PreviewedRun:
    """A run as it would be read."""

    name: str
    env: str | None
    seed: int | str | None
    algorithm: str | None
    params: dict[str, Any]
    configuration: int
    """Runs with the same number are seeds of one another."""
    points: int
    step: int
    step_unit: Unit
    final_return: float | None
    step_key: str | None
    return_key: str | None
    keys: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Preview:
    """The runs that some tables would give."""

    runs: list[PreviewedRun]
    tables: int
    """How many of the tables in the scope were read."""
    partial: bool
    """Whether only the first megabyte of some table was read, so that there may be more runs and points."""
    reason: str | None
    """Why the first table would stay unread."""


class PreviewRequest(NamedTuple):
    """The tables to preview, and the choices of columns to read them with."""

    root: str
    scope: str
    """The table or folder whose runs are wanted."""
    tables: tuple[str, ...]
    """Some of the tables in the scope, the most wanted first."""
    by_path: tuple[tuple[str, Keys], ...]
    by_folder: tuple[tuple[str, Keys], ...]
    """The choices for runs, by their folders."""
    default: Keys


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def _copy_start(path: str, source: LogSource, target: Path) -> bool:
    """Copy the start of a table, or link to a small one or a JSON document. Returns whether it was cut."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        if source.format != "json" and os.path.getsize(path) > BLOCK_BYTES:
            blocks = new_lines(Path(path), Position(), lambda _: False)
            target.write_bytes(next((block.lines for block in blocks if not block.restart), b""))
            return True
    target.symlink_to(path)
    return False


class _Previewer:
    """Reads up to `MOST_TABLES` tables into a point store of its own."""

    def __init__(self, request: PreviewRequest, scratch: Path, points: PointStore) -> None:
        self._request, self._scratch, self._points = request, scratch, points
        self._run_keys: Mapping[str, Keys] = dict(request.by_folder)
        self._groups: dict[str, int] = {}
        self.read: list[str] = []
        self.partial = False

    def _is_wanted(self, folder: str, name: str) -> bool:
        return is_within(os.path.join(folder, name), self._request.scope)

    def _sources(self, found: DiscoveredFolder) -> list[LogSource]:
        """The tables to read. Those outside the scope come last, as they may be parts of the same runs."""

        def preference(source: LogSource) -> tuple[bool, bool]:
            is_first = os.path.join(found.path, source.files[0]) == self._request.tables[0]
            return not is_first, not self._is_wanted(found.path, source.files[0])

        tables = [table for table in found.survey.sources if table.format in TABLE_FORMATS]
        taken = sorted(tables, key=preference)[: MOST_TABLES - len(self.read)]
        return [table for table in tables if table in taken]

    def runs(self, found: DiscoveredFolder) -> Iterator[PreviewedRun]:
        """A folder's runs.

        It is described where it is, and its tables are read from copies of their starts.
        """
        sources = self._sources(found)
        state = found.blank_state()
        state.describe()
        copy = tempfile.mkdtemp(dir=self._scratch)
        for source in sources:
            path = os.path.join(found.path, source.files[0])
            is_cut = _copy_start(path, source, Path(copy, source.files[0]))
            self.partial |= is_cut and is_within(path, self._request.scope)
            self.read.append(path)
        survey = msgspec.structs.replace(found.survey, sources=sources)
        keys = self._run_keys.get(found.path, Keys())
        copied = FolderState(copy, found.reader, survey, keys, state.last_description)
        copied.read(self._points, SeriesChanges())
        for name, metrics in copied.runs.items():
            if any(self._is_wanted(found.path, file) for file in metrics.files):
                yield self._previewed(state, name, metrics)

    def _previewed(self, state: FolderState, name: str, metrics: RunMetrics) -> PreviewedRun:
        description = state.describe_run(metrics)
        run_id = clean_text(state.path + name)
        run = members_of(run_id, state.path, metrics, description, self._points, {}, {})[0].run
        return PreviewedRun(
            name=run.name,
            env=run.env,
            seed=run.seed,
            algorithm=run.algorithm,
            params=run.params,
            configuration=self._groups.setdefault(run.group, len(self._groups) + 1),
            points=self._points.count(metrics.series_ids[run.metric]) if run.metric else 0,
            step=run.step,
            step_unit=run.step_unit,
            final_return=run.scores["final"],
            step_key=run.step_key,
            return_key=run.metric and run.aliases.get(run.metric, run.metric),
            keys=run.keys,
            warnings=run.warnings,
        )


def _holds(found: DiscoveredFolder, path: str) -> bool:
    return any(os.path.join(found.path, source.files[0]) == path for source in found.survey.sources)


@lru_cache(maxsize=16)
def _preview(request: PreviewRequest, stamps: tuple[Stamp, ...]) -> Preview:
    choices = KeyChoices(request.default)
    choices.replace(dict(request.by_path))
    finder = FolderFinder(None, [Path(request.root)], choices)
    found = finder.search(only={str(folder) for path in request.tables for folder in Path(path).parents})
    holders = {folder.path: folder for path in request.tables for folder in found if _holds(folder, path)}
    reasons = {skipped.path: clean_text(skipped.reason) for skipped in finder.skipped[request.root]}
    runs: list[PreviewedRun] = []
    with (
        tempfile.TemporaryDirectory(prefix="rlboard-") as scratch,
        closing(PointStore(Path(scratch))) as points,
    ):
        previewer = _Previewer(request, Path(scratch), points)
        for folder in holders.values():
            if len(previewer.read) < MOST_TABLES:
                runs += previewer.runs(folder)
    tables = sum(is_within(path, request.scope) for path in previewer.read)
    return Preview(runs, tables, previewer.partial, reasons.get(request.tables[0]))


def preview(request: PreviewRequest) -> Preview:
    """Preview some tables. An open page asks again and again, so this is cached until one of them changes."""
    return _preview(request, tuple(stamps_of("", [*request.tables, *map(os.path.dirname, request.tables)])))
