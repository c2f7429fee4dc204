"""Finding the folders that hold runs, at any depth, and recording what was skipped and why."""

import hashlib
import os
import re
import time
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.index.storage.segments import SETTLED_NANOSECONDS
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.tables import table_format
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.tools import READERS
from rlboard.rundir.layout import RUN_ID, slug

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,150}")
_NEVER_RUNS = ("__pycache__", "node_modules", "site-packages")
_PEEKED_BYTES = 1 << 16


class DiscoveredFolder(NamedTuple):
    """A folder that holds runs, with the reader that recognised it and that reader's list of its files."""

    path: str
    root: str
    reader: str
    survey: Survey

    def blank_state(self) -> FolderState:
        """A state for this folder, of which nothing has been read yet."""
        return FolderState(self.path, self.reader, self.survey)


class SkippedPath(NamedTuple):
    """A file or folder that was not read, and why."""

    path: str
    reason: str
    is_table: bool = False
    """Whether it is a table, whose columns the user could name."""
    is_routine: bool = False
    """Whether skipping it is normal, so that nothing suggests that results were missed."""


class _Target(NamedTuple):
    """A folder to inspect, and what the folders above it have found out."""

    path: str
    parent_files: tuple[str, ...] = ()
    taken: frozenset[str] = frozenset()
    """The files in it, or below it, that a folder above has accounted for."""


class _Inspection(NamedTuple):
    """What was found in one folder."""

    stamp: object
    """What must stay the same for the findings to hold. None means that the folder is inspected again."""
    files: tuple[str, ...]
    children: list[_Target]
    links: list[_Target]
    run: tuple[str, Survey] | None
    skipped: list[SkippedPath]
    consulted: list[str]
    """The files that the readers looked into. A table may yet become a log, once it has a header."""
    had_failures: bool


def _change_times(paths: list[str]) -> list[int | None] | None:
    """When each file changed, or None if any did just now. Growth no longer matters once a file is large."""
    times: list[int | None] = []
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError:
            times.append(None)
            continue
        if not path.endswith("/") and stat.st_size >= _PEEKED_BYTES:
            times.append(0)
        elif abs(time.time_ns() - stat.st_mtime_ns) < SETTLED_NANOSECONDS:
            return None
        else:
            times.append(stat.st_mtime_ns)
    return times


def _below(names: frozenset[str], folder: str) -> frozenset[str]:
    """The paths that lie in a subfolder, relative to that subfolder."""
    return frozenset(name[len(folder) + 1 :] for name in names if name.startswith(f"{folder}/"))


def _inspect(target: _Target, choices: KeyChoices) -> _Inspection:
    """List a folder, and ask each reader in turn whether it holds runs."""
    path = target.path
    files, folders, links, skipped = [], [], set(), []
    with os.scandir(path) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_symlink() and not os.path.exists(entry.path):
                skipped.append(SkippedPath(entry.path, "a link that leads nowhere, or in a circle"))
            elif entry.is_dir():
                folders.append(entry.name)
                if entry.is_symlink():
                    links.add(entry.name)
            elif not entry.name.startswith(".") and entry.name not in target.taken:
                files.append(entry.name)
    by_lower_case = {name.lower(): name for name in files}
    listing = Listing(Path(path), by_lower_case, folders, target.parent_files, choices.for_path, target.taken)
    surveys = ((name, survey) for name, reader in READERS.items() if (survey := reader.survey(listing)))
    run = next(surveys, None)
    survey = run[1] if run else Survey([])
    if survey.part_of is not None:
        run = None
        if survey.part_of:
            skipped.append(SkippedPath(path, f"it is read as part of {survey.part_of}", is_routine=True))
    used = {*survey.config, *survey.described_by}
    used.update(name for source in survey.sources for name in source.files)
    findings = listing.findings
    unread = {name: why for name, why in (findings.unread | findings.failed).items() if name not in used}
    # Without a run here, each subfolder accounts for its own files.
    unread = {name: reason for name, reason in unread.items() if run or "/" not in name}
    for name, reason in unread.items():
        skipped.append(SkippedPath(f"{path}/{name}", reason, is_table=bool(table_format(name))))
    taken = target.taken.union(name for name in (*used, *unread) if "/" in name and name[:2] != "..")
    consulted = [f"{path}/{name}" for name in findings.consulted]
    seen = _Inspection(None, tuple(files), [], [], run, skipped, consulted, bool(findings.failed))
    for name in reversed([name for name in folders if name not in survey.owns]):
        child = _Target(os.path.join(path, name), seen.files, _below(taken, name))
        if not (name.startswith(".") or name in _NEVER_RUNS):
            (seen.links if name in links else seen.children).append(child)
        elif not child.taken:
            reason = "hidden folders and packages are not searched"
            skipped.append(SkippedPath(child.path, reason, is_routine=True))
    return seen


def _files_beside(path: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(os.listdir(os.path.dirname(path))))
    except OSError:
        return ()


class FolderFinder:
    """Searches the roots for run folders.

    A folder is listed again only when it has changed, so a search costs few calls of `stat` for each.
    """

    def __init__(self, own: Path | None, others: Sequence[Path], choices: KeyChoices) -> None:
        self.own = os.path.abspath(own) if own else None
        self.roots = list(dict.fromkeys(os.path.abspath(root) for root in (own, *others) if root))
        self.runs_folders = {self.own} if self.own else set()
        """The `runs` of data folders. A run in one has the same id whichever root it is found under."""
        self.skipped: dict[str, list[SkippedPath]] = {}
        self.files: dict[str, dict[str, tuple[str, ...]]] = {}
        """For each root, the files of each folder that is not a run."""
        self.choices = choices
        self._seen: dict[str, _Inspection] = {}

    def _visit(self, target: _Target, modified: int) -> _Inspection:
        """Inspect a folder, unless its last inspection still holds."""
        seen, context = self._seen.get(target.path), (modified, target, self.choices.version)
        if seen and seen.stamp == (context, seen.consulted and _change_times(seen.consulted)):
            return seen
        seen = _inspect(target, self.choices)
        times = _change_times(seen.consulted)
        is_settled = times is not None and abs(time.time_ns() - modified) > SETTLED_NANOSECONDS
        return seen._replace(stamp=(context, times)) if is_settled and not seen.had_failures else seen

    def search(self, only: Container[str] | None = None) -> list[DiscoveredFolder]:
        """Find every run folder. If `only` is given, no other folders below the roots are entered."""
        found, all_seen = [], {}
        # By identity, so that overlapping roots and loops of symlinks give each run once.
        visited: dict[tuple[int, int], str] = {}
        for root in self.roots:
            pending = [_Target(root, () if root in self.runs_folders else _files_beside(root))]
            # They come last, so that a run goes by its own name, and not by one such as `latest-run`.
            links: list[_Target] = []
            skipped, files = [], {}
            while pending or links:
                target = (pending or links).pop()
                path = target.path
                try:
                    stat = os.stat(path)
                    first = visited.setdefault((stat.st_dev, stat.st_ino), path)
                    if first != path or path in all_seen:
                        reason = f"the same folder as {first}, which is already searched"
                        skipped.append(SkippedPath(path, reason, is_routine=True))
                        continue
                    seen = all_seen[path] = self._visit(target, stat.st_mtime_ns)
                except OSError as error:
                    self._seen.pop(path, None)
                    if path != self.own:
                        skipped.append(SkippedPath(path, f"it could not be read: {error.strerror}"))
                    continue
                pending += [child for child in seen.children if only is None or child.path in only]
                links += [link for link in seen.links if only is None or link.path in only]
                skipped += seen.skipped
                if seen.run:
                    found.append(DiscoveredFolder(path, root, *seen.run))
                else:
                    files[path] = seen.files
            self.skipped[root], self.files[root] = skipped, files
        self._seen = all_seen
        return found

    def own_run(self, run_id: str) -> DiscoveredFolder | None:
        """Find a run in the data folder, without waiting for the next search."""
        if self.own is None or not _SAFE_ID.fullmatch(run_id):
            return None
        path = os.path.join(self.own, run_id)
        try:
            run = _inspect(_Target(path), self.choices).run
        except OSError:
            return None
        return DiscoveredFolder(path, self.own, *run) if run else None

    def possible_ids(self, found: DiscoveredFolder) -> Iterator[str]:
        """The ids that a folder could have, best first.

        They come from the path below the root, so they survive moving the root.
        """
        parts = os.path.join(found.path, found.survey.home).rstrip(os.sep).split(os.sep)
        around = (runs for runs in self.runs_folders if found.root.startswith(runs + os.sep))
        root = max(around, key=len, default=found.root)
        depth = max(1, len(parts) - len(root.rstrip(os.sep).split(os.sep)))
        is_own = root in self.runs_folders and depth == 1
        if (is_own or RUN_ID.fullmatch(parts[-1])) and _SAFE_ID.fullmatch(parts[-1]):
            yield parts[-1]
        for length in range(depth, len(parts) + 1):
            digest = hashlib.sha256(os.fsencode("/".join(parts[-length:]))).hexdigest()
            yield f"{slug(parts[-1])}-{digest[:8]}"


def id_in_folder(folder_id: str, name: str) -> str:
    """The id of the run that `name` tells from the others in its folder."""
    return f"{folder_id}-{hashlib.sha256(name.encode()).hexdigest()[:8]}" if name else folder_id
