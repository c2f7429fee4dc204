"""A folder of files that can be made again, of which the least recently used make room for new ones."""

import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from rlboard.rundir.atomic import write_bytes

log = logging.getLogger("rlboard")

_CHECKSUM_BYTES = 32


class FileCache:
    """A stored file follows its checksum, so that one that has been damaged is made again.

    With `is_whole`, files are stored as they are, and that function tells whether one is damaged.
    """

    def __init__(self, folder: Path, max_bytes: int, is_whole: Callable[[bytes], bool] | None = None) -> None:
        self._folder, self._max_bytes, self._is_whole = folder, max_bytes, is_whole

    def get(self, name: str) -> bytes | None:
        try:
            stored = (self._folder / name).read_bytes()
        except OSError:
            return None
        # Its time says when it was last used.
        with suppress(OSError):
            os.utime(self._folder / name)
        if self._is_whole:
            return stored if self._is_whole(stored) else None
        checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return data if hashlib.sha256(data).digest() == checksum else None

    def add(self, files: Mapping[str, bytes]) -> None:
        """Store files by name. A failure is only logged, since the caller has them already."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            room = self._max_bytes - sum(map(len, files.values()))
            for path in sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime_ns):
                if (room := room - path.stat().st_size) < 0:
                    path.unlink(missing_ok=True)
            for name, data in files.items():
                checksum = b"" if self._is_whole else hashlib.sha256(data).digest()
                write_bytes(self._folder / name, checksum + data)
        except OSError as error:
            log.warning("a file could not be kept in the cache %s: %s", self._folder, error)
