"""Finding the folders that hold runs, at any depth, and keeping account of what was passed over."""

import hashlib
import os
import re
import time
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.tables import table_format
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.tools import READERS
from rlboard.rundir.layout import RUN_ID, slug

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,150}")
# A change within the same tick of the file system's clock leaves a folder's time as it was.
_SETTLED_NANOSECONDS = 2 * 10**9
_NEVER_RUNS = ("__pycache__", "node_modules", "site-packages")
_PEEKED_BYTES = 1 << 16


class DiscoveredFolder(NamedTuple):
    path: str
    root: str
    reader: str
    survey: Survey


class SkippedPath(NamedTuple):
    path: str
    reason: str
    is_table: bool = False
    """The user could say what its columns are."""
    is_routine: bool = False
    """Nothing suggests that results were missed."""


class _Place(NamedTuple):
    """A folder to look at, and all that is known of it from outside."""

    path: str
    parent_files: tuple[str, ...] = ()
    taken: frozenset[str] = frozenset()
    """Its files, and those below it, that a folder above has accounted for."""


class _Seen(NamedTuple):
    stamp: object
    """What must stay the same for the rest to hold; None if it must be looked at again regardless."""
    files: tuple[str, ...]
    children: list[_Place]
    links: list[_Place]
    run: tuple[str, Survey] | None
    skipped: list[SkippedPath]
    consulted: list[str]
    """What the readers looked into. A table may yet become a log, once it has a header."""
    had_failures: bool


def _state_of(paths: list[str]) -> list[int | None] | None:
    """When each changed, or None if that was just now. Growth no longer matters once a file is large."""
    states: list[int | None] = []
    for path in paths:
        try:
            facts = os.stat(path)
        except OSError:
            states.append(None)
            continue
        if not path.endswith("/") and facts.st_size >= _PEEKED_BYTES:
            states.append(0)
        elif abs(time.time_ns() - facts.st_mtime_ns) < _SETTLED_NANOSECONDS:
            return None
        else:
            states.append(facts.st_mtime_ns)
    return states


def _below(names: frozenset[str], folder: str) -> frozenset[str]:
    return frozenset(name[len(folder) + 1 :] for name in names if name.startswith(f"{folder}/"))


def _look(place: _Place, choices: KeyChoices) -> _Seen:
    path, files, folders, links, skipped = place.path, [], [], set(), []
    with os.scandir(path) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_symlink() and not os.path.exists(entry.path):
                skipped.append(SkippedPath(entry.path, "a link that leads nowhere, or in a circle"))
            elif entry.is_dir():
                folders.append(entry.name)
                links.update([entry.name] if entry.is_symlink() else [])
            elif not entry.name.startswith(".") and entry.name not in place.taken:
                files.append(entry.name)
    by_lower_case = {name.lower(): name for name in files}
    listing = Listing(Path(path), by_lower_case, folders, place.parent_files, choices.for_path, place.taken)
    run = next(
        ((name, survey) for name, reader in READERS.items() if (survey := reader.survey(listing))), None
    )
    survey = run[1] if run else Survey([])
    if survey.part_of is not None:
        run = None
        if survey.part_of:
            skipped.append(SkippedPath(path, f"it is read as part of {survey.part_of}", is_routine=True))
    used = {
        *survey.config,
        *survey.described_by,
        *(name for source in survey.sources for name in source.files),
    }
    findings = listing.findings
    unread = {name: why for name, why in (findings.unread | findings.failed).items() if name not in used}
    # Without a run here, each subfolder accounts for its own files.
    unread = {name: reason for name, reason in unread.items() if run or "/" not in name}
    skipped += [
        SkippedPath(f"{path}/{name}", reason, bool(table_format(name))) for name, reason in unread.items()
    ]
    taken = place.taken.union(name for name in (*used, *unread) if "/" in name and name[:2] != "..")
    consulted = [f"{path}/{name}" for name in findings.consulted]
    seen = _Seen(None, tuple(files), [], [], run, skipped, consulted, bool(findings.failed))
    for name in reversed([name for name in folders if name not in survey.owns]):
        child = _Place(os.path.join(path, name), seen.files, _below(taken, name))
        if not (name.startswith(".") or name in _NEVER_RUNS):
            (seen.links if name in links else seen.children).append(child)
        elif not child.taken:
            skipped.append(
                SkippedPath(child.path, "hidden folders and packages are not searched", is_routine=True)
            )
    return seen


def _files_beside(path: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(os.listdir(os.path.dirname(path))))
    except OSError:
        return ()


class FolderFinder:
    """A folder is listed again only when it has changed, so a search costs few calls of `stat` for each."""

    def __init__(self, own: Path | None, others: Sequence[Path], choices: KeyChoices) -> None:
        self.own = os.path.abspath(own) if own else None
        self.roots = list(dict.fromkeys(os.path.abspath(root) for root in (own, *others) if root))
        self.skipped: dict[str, list[SkippedPath]] = {}
        self.files: dict[str, dict[str, tuple[str, ...]]] = {}
        """For each root, the files of each folder that is not a run."""
        self._choices = choices
        self._seen: dict[str, _Seen] = {}

    def _visit(self, place: _Place, modified: int) -> _Seen:
        seen, outside = self._seen.get(place.path), (modified, place, self._choices.version)
        if seen and seen.stamp == (outside, seen.consulted and _state_of(seen.consulted)):
            return seen
        seen = _look(place, self._choices)
        state = _state_of(seen.consulted)
        is_settled = state is not None and abs(time.time_ns() - modified) > _SETTLED_NANOSECONDS
        return seen._replace(stamp=(outside, state)) if is_settled and not seen.had_failures else seen

    def search(self, only: Container[str] | None = None) -> list[DiscoveredFolder]:
        """Below the roots it enters `only` those folders, if they are given."""
        found, all_seen = [], {}
        # By identity, so that overlapping roots and loops of symlinks give each run once.
        visited: dict[tuple[int, int], str] = {}
        for root in self.roots:
            pending = [_Place(root, () if root == self.own else _files_beside(root))]
            # They come last, so that a run goes by its own name, and not by one such as `latest-run`.
            links: list[_Place] = []
            skipped, files = [], {}
            while pending or links:
                place = (pending or links).pop()
                path = place.path
                try:
                    facts = os.stat(path)
                    first = visited.setdefault((facts.st_dev, facts.st_ino), path)
                    if first != path or path in all_seen:
                        reason = f"the same folder as {first}, which is already searched"
                        skipped.append(SkippedPath(path, reason, is_routine=True))
                        continue
                    seen = all_seen[path] = self._visit(place, facts.st_mtime_ns)
                except OSError as error:
                    self._seen.pop(path, None)
                    if path != self.own:
                        skipped.append(SkippedPath(path, f"it could not be read: {error.strerror}"))
                    continue
                pending += [each for each in seen.children if only is None or each.path in only]
                links += [each for each in seen.links if only is None or each.path in only]
                skipped += seen.skipped
                if seen.run:
                    found.append(DiscoveredFolder(path, root, *seen.run))
                else:
                    files[path] = seen.files
            self.skipped[root], self.files[root] = skipped, files
        self._seen = all_seen
        return found

    def own_run(self, run_id: str) -> DiscoveredFolder | None:
        """A run in the data folder, without waiting for the next search."""
        if self.own is None or not _SAFE_ID.fullmatch(run_id):
            return None
        path = os.path.join(self.own, run_id)
        try:
            run = _look(_Place(path), self._choices).run
        except OSError:
            return None
        return DiscoveredFolder(path, self.own, *run) if run else None

    def possible_ids(self, found: DiscoveredFolder) -> Iterator[str]:
        """Best first. They come from the path below the root, so they survive moving the root."""
        parts = os.path.join(found.path, found.survey.home).rstrip(os.sep).split(os.sep)
        depth = max(1, len(parts) - len(found.root.rstrip(os.sep).split(os.sep)))
        is_own = found.root == self.own and depth == 1
        if (is_own or RUN_ID.fullmatch(parts[-1])) and _SAFE_ID.fullmatch(parts[-1]):
            yield parts[-1]
        for length in range(depth, len(parts) + 1):
            digest = hashlib.sha256(os.fsencode("/".join(parts[-length:]))).hexdigest()
            yield f"{slug(parts[-1])}-{digest[:8]}"


def id_in_folder(folder_id: str, name: str) -> str:
    """For the run that `name` tells from the others in its folder."""
    return f"{folder_id}-{hashlib.sha256(name.encode()).hexdigest()[:8]}" if name else folder_id
