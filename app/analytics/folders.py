"""Finding run folders at any depth, giving each an id, and keeping account of what was passed over."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlboard.app.readers import READERS
from rlboard.app.readers.protocol import Keys, Listing, Survey
from rlboard.app.readers.script import table_files
from rlboard.rundir.layout import RUN_ID, slug

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,150}")
# A change within the same tick of the file system's clock leaves a folder's time as it was.
_SETTLED_NANOSECONDS = 2 * 10**9
_NEVER_RUNS = ("__pycache__", "node_modules", "site-packages")
_MOST_UNDECIDED = 8


class Found(NamedTuple):
    path: str
    root: str
    reader: str
    survey: Survey


class Skipped(NamedTuple):
    path: str
    reason: str


class _Seen(NamedTuple):
    stamp: object
    """What must stay the same for the rest to hold; None if it must be looked at again regardless."""
    files: tuple[str, ...]
    children: list[str]
    run: tuple[str, Survey] | None
    skipped: list[Skipped]
    undecided: list[str]
    """Tables that were not taken for logs. They may yet be, once their header is written."""


def _sizes(paths: list[str]) -> list[int]:
    return [min(os.stat(path).st_size, 1 << 16) for path in paths]


def _look(path: str, parent_files: tuple[str, ...], keys: Keys) -> _Seen:
    files: list[str] = []
    folders: list[str] = []
    skipped = []
    with os.scandir(path) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_symlink() and not os.path.exists(entry.path):
                skipped.append(Skipped(entry.path, "a link that leads nowhere, or in a circle"))
            elif entry.name.startswith(".") or entry.name in _NEVER_RUNS:
                if entry.is_dir():
                    skipped.append(Skipped(entry.path, "hidden folders and packages are not searched"))
            else:
                (folders if entry.is_dir() else files).append(entry.name)
    listing = Listing(Path(path), {name.lower(): name for name in files}, folders, parent_files, keys)
    run = next(
        ((name, survey) for name, reader in READERS.items() if (survey := reader.survey(listing))), None
    )
    used = {name for source in run[1].sources for name in source.files} if run else set()
    unused = [os.path.join(path, name) for name in table_files(listing) if name not in used]
    why = (
        "the run's results are read from other files"
        if run
        else "not taken for a log; if it is one, name its step or return with --step-key or --return-key"
    )
    skipped += [Skipped(each, why) for each in unused]
    children = [os.path.join(path, name) for name in reversed(folders) if not (run and name in run[1].owns)]
    unused += [os.path.join(path, name) for name in listing.named("result.json")]
    return _Seen(
        None,
        tuple(files),
        children,
        run,
        skipped,
        [] if run and run[0] == "ray" else unused[:_MOST_UNDECIDED],
    )


def _files_beside(path: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(os.listdir(os.path.dirname(path))))
    except OSError:
        return ()


class FolderFinder:
    """A folder is listed again only when it has changed, so a search costs one `stat` for each folder."""

    def __init__(self, own: Path | None, others: Sequence[Path], keys_for: Callable[[str], Keys]) -> None:
        self.own = os.path.abspath(own) if own else None
        self.roots = list(dict.fromkeys(os.path.abspath(root) for root in (own, *others) if root))
        self.skipped: dict[str, list[Skipped]] = {}
        self.files: dict[str, dict[str, tuple[str, ...]]] = {}
        """For each root, the files of each folder that is not a run."""
        self._keys_for = keys_for
        self._seen: dict[str, _Seen] = {}

    def _visit(self, path: str, modified: int, parent_files: tuple[str, ...], keys: Keys) -> _Seen:
        seen = self._seen.get(path)
        if seen is None or seen.stamp != (
            modified,
            parent_files,
            keys,
            seen.undecided and _sizes(seen.undecided),
        ):
            earlier, seen = seen, _look(path, parent_files, keys)
            if earlier and earlier.files == seen.files:
                # The same object, so that each child's comparison with it is instant.
                seen = seen._replace(files=earlier.files)
            if abs(time.time_ns() - modified) > _SETTLED_NANOSECONDS:
                seen = seen._replace(stamp=(modified, parent_files, keys, _sizes(seen.undecided)))
        return seen

    def search(self) -> list[Found]:
        found, all_seen = [], {}
        # By identity, so that overlapping roots and loops of symlinks give each run once.
        visited: dict[tuple[int, int], str] = {}
        for root in self.roots:
            pending, keys = [(root, () if root == self.own else _files_beside(root))], self._keys_for(root)
            skipped, files = [], {}
            while pending:
                path, parent_files = pending.pop()
                try:
                    facts = os.stat(path)
                    first = visited.setdefault((facts.st_dev, facts.st_ino), path)
                    if first != path or path in all_seen:
                        skipped.append(
                            Skipped(path, f"the same folder as {first}, which is already searched")
                        )
                        continue
                    seen = all_seen[path] = self._visit(path, facts.st_mtime_ns, parent_files, keys)
                except OSError as error:
                    self._seen.pop(path, None)
                    if path != self.own:
                        skipped.append(Skipped(path, f"it could not be read: {error.strerror}"))
                    continue
                pending += [(child, seen.files) for child in seen.children]
                skipped += seen.skipped
                if seen.run:
                    found.append(Found(path, root, *seen.run))
                else:
                    files[path] = seen.files
            self.skipped[root], self.files[root] = skipped, files
        self._seen = all_seen
        return found

    def own_run(self, run_id: str) -> Found | None:
        """A run in the data folder, without waiting for the next search."""
        if self.own is None or not _SAFE_ID.fullmatch(run_id):
            return None
        path = os.path.join(self.own, run_id)
        try:
            run = _look(path, (), self._keys_for(self.own)).run
        except OSError:
            return None
        return Found(path, self.own, *run) if run else None

    def possible_ids(self, found: Found) -> Iterator[str]:
        """Best first. They come from the path below the root, so they survive moving the root."""
        parts = found.path.split(os.sep)
        depth = max(1, len(parts) - len(found.root.rstrip(os.sep).split(os.sep)))
        is_own = found.root == self.own and depth == 1
        if (is_own or RUN_ID.fullmatch(parts[-1])) and _SAFE_ID.fullmatch(parts[-1]):
            yield parts[-1]
        for length in range(depth, len(parts) + 1):
            digest = hashlib.sha256(os.fsencode("/".join(parts[-length:]))).hexdigest()
            yield f"{slug(parts[-1])}-{digest[:8]}"
