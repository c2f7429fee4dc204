"""`journal/<id>.json`: an undo log for a change to the data folder that the database has yet to commit.

What the change replaces or removes is kept under a hidden name beside it. Undoing therefore only renames,
needs no room on the disk, and can be repeated if it is itself interrupted. `app/db/changes.py` decides
whether a change is kept or undone.
"""

import logging
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self

import msgspec

from rlboard.errors import RlboardError
from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import (
    link_or_copy,
    read_json,
    refresh_folder,
    remove_unfinished,
    sync,
    unused_path,
    write_in_parallel,
    write_json,
)
from rlboard.rundir.layout import DataFolder

FORMAT_VERSION = 1
_OPEN, _CLOSED = ".json", ".closed"
_COVERED = ("runs", "sweeps", "studies", "templates")
_DISCARDED = ".discarded-"
_LONGEST_PREPARATION_SECONDS = 3600

log = logging.getLogger("rlboard")


class _Record(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    existed: dict[str, bool] = {}
    """By path within the data folder: whether it was there before the change."""
    preparer: ProcessId | None = None
    """The process that is still writing new folders under their hidden names, without the queue's lock."""

    def __post_init__(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError("it is from a newer rlboard")
        for parts in (PurePosixPath(name).parts for name in self.existed):
            if len(parts) < 2 or parts[0] not in _COVERED or ".." in parts:
                raise ValueError(f"it names a path outside {', '.join(_COVERED)}")


def _names(data: DataFolder) -> list[str]:
    refresh_folder(data.journal)
    try:
        return sorted(os.listdir(data.journal))
    except FileNotFoundError:
        return []


def has_journals(data: DataFolder) -> bool:
    return bool(_names(data))


def _discard(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def discard_outright(data: DataFolder, paths: Iterable[Path]) -> None:
    """Delete paths in order without a journal, for a full disk. After a kill, each is whole or gone."""
    for path in paths:
        hidden = path
        if path.is_dir():
            hidden = data.runs / f"{_DISCARDED}{secrets.token_hex(4)}"
            with suppress(FileNotFoundError):
                path.rename(hidden)
        _discard(hidden)


def clear_discarded(data: DataFolder) -> None:
    """Finish deleting what a process was killed in the middle of discarding."""
    for hidden in data.runs.glob(f"{_DISCARDED}*"):
        _discard(hidden)


class Journal:
    """The undo log of one change, which records each path on the disk before it is touched.

    It is written only under the queue's lock. Its file is open until the change is committed or undone, and
    then closed until what it put aside has been deleted.
    """

    def __init__(self, data: DataFolder, change_id: str | None = None, record: _Record | None = None) -> None:
        self.id = change_id or secrets.token_hex(8)
        self._data, self._record = data, record or _Record()

    @classmethod
    def _read_all(cls, data: DataFolder, suffix: str) -> list[Self]:
        found = []
        for path in (data.journal / name for name in _names(data) if name.endswith(suffix)):
            try:
                if record := read_json(path, _Record):
                    found.append(cls(data, path.stem, record))
            except msgspec.MsgspecError as error:
                raise RlboardError(f"{path} cannot be used ({error}); remove it to go on") from error
        return found

    @classmethod
    def left_open(cls, data: DataFolder) -> list[Self]:
        """The open journals whose transaction has ended or will never begin. Hold the queue's lock."""
        for name in _names(data):
            if name.endswith(".tmp"):
                (data.journal / name).unlink(missing_ok=True)
        return [journal for journal in cls._read_all(data, _OPEN) if not journal._is_being_prepared()]

    @classmethod
    def clear_closed(cls, data: DataFolder) -> None:
        """Delete what closed journals have put aside. That may be slow, and needs no lock."""
        for journal in cls._read_all(data, _CLOSED):
            journal.clear()

    @property
    def is_unrevealed(self) -> bool:
        """Whether it has prepared folders that are still under their hidden names."""
        return self._record.preparer is not None

    @property
    def has_changes(self) -> bool:
        """Whether it has touched any visible path."""
        return bool(self._record.existed) and not self.is_unrevealed

    def aside(self, path: Path) -> Path:
        """The hidden name under which this change keeps the other version of `path`."""
        return path.with_name(f".{path.name[:200]}.{self.id}")

    def prepare(self, paths: Iterable[Path]) -> None:
        """Record new folders. The caller may then write each at `aside(path)`, with no lock."""
        self._record.preparer = ProcessId.current()
        self._note(paths)

    def reveal(self) -> None:
        """Rename the prepared folders to their real names."""
        if not self._file(_OPEN).exists():
            raise RlboardError("the change took so long to prepare that it was given up; nothing was changed")
        self._write(msgspec.structs.replace(self._record, preparer=None))
        for path in self._paths():
            self.aside(path).rename(path)

    def keep(self, *paths: Path) -> None:
        """Back up files that are about to be created or atomically replaced."""

        def keep(path: Path) -> None:
            with suppress(FileNotFoundError):
                link_or_copy(path, self.aside(path))

        write_in_parallel(keep, self._note(paths))

    def remove(self, *paths: Path) -> None:
        """Move files or folders aside, to be deleted after the commit. Missing ones are skipped."""
        for path in self._note(paths):
            with suppress(FileNotFoundError):
                path.rename(self.aside(path))

    def sync(self) -> None:
        """Flush the folders that hold the changed paths to the disk."""
        parents = {path.parent for path in self._paths()}
        write_in_parallel(sync, [parent for parent in parents if parent.is_dir()])

    def undo(self) -> None:
        """Put every recorded path back as it was before the change."""
        for path, existed in reversed(self._paths().items()):
            source, target = (self.aside(path), path) if existed else (path, self.aside(path))
            if existed and source.is_dir() and os.path.lexists(target):
                # As when it was restored from a backup. Failing here would hold up every later change.
                target = unused_path(path)
                log.warning(
                    "%s has been created again, so the earlier one is restored as %s", path, target.name
                )
            with suppress(FileNotFoundError):
                source.replace(target)
            if path.suffix == ".json":
                remove_unfinished(path)
                remove_unfinished(self.aside(path))
        self.sync()

    def close(self) -> None:
        """Mark the change as committed or undone, so that only what it put aside is left to delete."""
        with suppress(FileNotFoundError):
            self._file(_OPEN).rename(self._file(_CLOSED))

    def clear(self) -> None:
        """Delete what this change has put aside, once it is closed."""
        for path in self._paths():
            _discard(self.aside(path))
        self._file(_CLOSED).unlink(missing_ok=True)

    def _file(self, suffix: str) -> Path:
        return self._data.journal / f"{self.id}{suffix}"

    def _paths(self) -> dict[Path, bool]:
        return {self._data.path / name: existed for name, existed in self._record.existed.items()}

    def _note(self, paths: Iterable[Path]) -> list[Path]:
        """Record these paths, and return the ones that had not been recorded yet."""
        names = {path.relative_to(self._data.path).as_posix(): path for path in paths}
        new = {name: path for name, path in names.items() if name not in self._record.existed}
        if new:
            existed = self._record.existed | {name: os.path.lexists(path) for name, path in new.items()}
            self._write(msgspec.structs.replace(self._record, existed=existed))
        return list(new.values())

    def _write(self, record: _Record) -> None:
        self._data.journal.mkdir(exist_ok=True)
        write_json(self._file(_OPEN), record)
        self._record = record
        sync(self._data.journal)

    def _is_being_prepared(self) -> bool:
        """Whether its preparer may still be writing. For one on another machine, only its age can tell."""
        preparer = self._record.preparer
        if preparer is None or preparer.is_gone():
            return False
        with suppress(FileNotFoundError):
            return self._data.now() - self._file(_OPEN).stat().st_mtime < _LONGEST_PREPARATION_SECONDS
        return False
