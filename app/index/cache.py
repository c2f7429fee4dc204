"""The index's cache on disk, so that a restart reads only what is new. Deleting it loses nothing."""

import fcntl
import tempfile
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

import rlboard
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.storage.point_store import PointStore, StoreManifest
from rlboard.app.index.storage.segments import CacheDamaged
from rlboard.rundir.atomic import write_bytes

# Raise the number when a reader or a score gives other results than before for the same files.
# The time zone is there because it decides what a time with no offset means.
_VERSION = f"{rlboard.__version__}/17/{time.timezone}"


class _CacheManifest(msgspec.Struct):
    """The contents of `manifest.bin`: the state of every folder, and where the points are."""

    version: str
    states: list[FolderState]
    points: StoreManifest
    sizes: dict[str, int]
    """The size of each Parquet file, by path."""

    def is_usable(self, folder: Path) -> bool:
        # A copied data folder must not lean on the segments of its original.
        is_here = all(Path(path).parent == folder for path in self.sizes)
        is_intact = is_here and all(Path(path).stat().st_size == size for path, size in self.sizes.items())
        return is_intact and self.version == _VERSION and not self.points.is_mostly_stale()


class Cache:
    """The cache folder.

    One process owns it and writes to it. Any other process starts from it, and writes its own segments to a
    temporary folder.
    """

    def __init__(self, folder: Path | None, own: bool) -> None:
        self._manifest = folder and folder / "index" / "manifest.bin"
        self._resources = ExitStack()
        if folder and own and self._lock(folder):
            self._is_owner, self._segments = True, folder.absolute() / "index"
        else:
            temporary = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="rlboard-"))
            self._is_owner, self._segments = False, Path(temporary)

    def _lock(self, folder: Path) -> bool:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock_file = self._resources.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
        return True

    def close(self) -> None:
        self._resources.close()

    def empty_store(self) -> PointStore:
        return PointStore(self._segments)

    def load(self) -> tuple[list[FolderState], PointStore]:
        """The saved folder states and their points. Both are empty if the cache is absent or unusable."""
        if self._manifest:
            with suppress(OSError, msgspec.MsgspecError, CacheDamaged):
                data = self._manifest.read_bytes()
                if data[:4] == zlib.crc32(data[4:]).to_bytes(4):
                    manifest = msgspec.msgpack.decode(data[4:], type=_CacheManifest)
                    if manifest.is_usable(self._manifest.parent.absolute()):
                        return manifest.states, PointStore(self._segments, manifest.points)
        return [], self.empty_store()

    def save(self, states: list[FolderState], points: PointStore) -> None:
        """Write the manifest and delete unused segments, if this process owns the cache."""
        if not self._is_owner or not self._manifest:
            return
        states = [state for state in states if state.can_be_stored()]
        stored = points.flush()
        try:
            sizes = {path: Path(path).stat().st_size for path in stored.files()}
        except FileNotFoundError as error:
            raise CacheDamaged(str(error)) from error
        data = msgspec.msgpack.encode(_CacheManifest(_VERSION, states, stored, sizes))
        self._segments.mkdir(parents=True, exist_ok=True)
        write_bytes(self._manifest, zlib.crc32(data).to_bytes(4) + data)
        for path in self._segments.glob("*.parquet"):
            if str(path) not in sizes:
                path.unlink(missing_ok=True)
