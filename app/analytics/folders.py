"""Finding run folders at any depth, and giving each an id."""

import hashlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlboard.app.readers import READERS
from rlboard.rundir.layout import ATTEMPTS, CHECKPOINTS, RUN_ID, slug

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,150}")
# A change within the same tick of the file system's clock leaves a folder's time as it was.
_SETTLED_NANOSECONDS = 2 * 10**9


class Found(NamedTuple):
    path: str
    root: str
    reader: str


class _Listing(NamedTuple):
    modified: int | None
    children: list[str]
    reader: str | None


def _list(path: str, modified: int) -> _Listing:
    files, folders = set(), []
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                is_folder = entry.is_dir()
            except OSError:
                continue
            if not is_folder:
                files.add(entry.name)
            elif not entry.name.startswith("."):
                folders.append(entry.name)
    reader = next((name for name, reader in READERS.items() if reader.claims(files)), None)
    skipped = (ATTEMPTS, CHECKPOINTS) if reader else ()
    children = [os.path.join(path, name) for name in sorted(folders, reverse=True) if name not in skipped]
    settled = abs(time.time_ns() - modified) > _SETTLED_NANOSECONDS
    return _Listing(modified if settled else None, children, reader)


class FolderFinder:
    """A folder is listed again only when it has changed, so a search costs one `stat` for each folder."""

    def __init__(self, own: Path | None, others: Sequence[Path]) -> None:
        self.own = os.path.abspath(own) if own else None
        self._roots = [os.path.abspath(root) for root in (own, *others) if root]
        self._listings: dict[str, _Listing] = {}

    def search(self) -> Iterator[Found]:
        listings: dict[str, _Listing] = {}
        # By identity, so that overlapping roots and loops of symlinks give each run once.
        visited: set[tuple[int, int]] = set()
        for root in self._roots:
            pending = [root]
            while pending:
                path = pending.pop()
                try:
                    facts = os.stat(path)
                    if (facts.st_dev, facts.st_ino) in visited:
                        continue
                    visited.add((facts.st_dev, facts.st_ino))
                    listing = self._listings.get(path)
                    if listing is None or listing.modified != facts.st_mtime_ns:
                        listing = _list(path, facts.st_mtime_ns)
                except OSError:
                    continue
                listings[path] = listing
                pending += listing.children
                if listing.reader:
                    yield Found(path, root, listing.reader)
        self._listings = listings

    def own_run(self, run_id: str) -> Found | None:
        """A run in the data folder, without waiting for the next search."""
        if self.own is None or not _SAFE_ID.fullmatch(run_id):
            return None
        path = os.path.join(self.own, run_id)
        try:
            reader = _list(path, 0).reader
        except OSError:
            return None
        return Found(path, self.own, reader) if reader else None

    def possible_ids(self, found: Found) -> Iterator[str]:
        """Best first. They come from the path below the root, so they survive moving the root."""
        parts = Path(found.path).parts
        depth = max(1, len(parts) - len(Path(found.root).parts))
        is_own = found.root == self.own and depth == 1
        if (is_own or RUN_ID.fullmatch(parts[-1])) and _SAFE_ID.fullmatch(parts[-1]):
            yield parts[-1]
        for length in range(depth, len(parts) + 1):
            digest = hashlib.sha256(os.fsencode("/".join(parts[-length:]))).hexdigest()
            yield f"{slug(parts[-1])}-{digest[:8]}"
