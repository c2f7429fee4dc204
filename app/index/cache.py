"""The index on disk, so that a restart reads only what is new. Deleting it loses nothing."""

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
_VERSION = f"{rlboard.__version__}/16/{time.timezone}"


class _Manifest(msgspec.Struct):
    version: str
    entries: list[FolderState]
    points: StoreManifest
    sizes: dict[str, int]

    def is_usable(self) -> bool:
        intact = all(Path(path).stat().st_size == size for path, size in self.sizes.items())
        return self.version == _VERSION and intact and not self.points.is_mostly_stale()


class Cache:
    """One process owns the folder and writes to it. Any other starts from it, and adds to a temporary one."""

    def __init__(self, folder: Path | None, own: bool) -> None:
        self._manifest = folder and folder / "index" / "manifest.bin"
        self._resources = ExitStack()
        if folder and own and self._lock(folder):
            self.owned, self._segments = True, folder.absolute() / "index"
        else:
            temporary = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="rlboard-"))
            self.owned, self._segments = False, Path(temporary)

    def _lock(self, folder: Path) -> bool:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(
                self._resources.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except OSError:
            return False
        return True

    def close(self) -> None:
        self._resources.close()

    def empty_store(self) -> PointStore:
        return PointStore(self._segments)

    def load(self) -> tuple[list[FolderState], PointStore]:
        if self._manifest:
            with suppress(OSError, msgspec.MsgspecError, CacheDamaged):
                data = self._manifest.read_bytes()
                if data[:4] == zlib.crc32(data[4:]).to_bytes(4):
                    manifest = msgspec.msgpack.decode(data[4:], type=_Manifest)
                    # A copied data folder must not lean on the segments of its original.
                    home = self._manifest.parent.absolute()
                    if all(Path(path).parent == home for path in manifest.sizes) and manifest.is_usable():
                        return manifest.entries, PointStore(self._segments, manifest.points)
        return [], self.empty_store()

    def save(self, entries: list[FolderState], points: PointStore) -> None:
        if not self.owned or not self._manifest:
            return
        entries = [entry for entry in entries if entry.can_be_stored()]
        snapshot = points.snapshot()
        try:
            sizes = {path: Path(path).stat().st_size for path in snapshot.files()}
        except FileNotFoundError as error:
            raise CacheDamaged(str(error)) from error
        data = msgspec.msgpack.encode(_Manifest(_VERSION, entries, snapshot, sizes))
        self._segments.mkdir(parents=True, exist_ok=True)
        write_bytes(self._manifest, zlib.crc32(data).to_bytes(4) + data)
        for path in self._segments.glob("*.parquet"):
            if str(path) not in sizes:
                path.unlink(missing_ok=True)
