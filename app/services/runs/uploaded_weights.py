"""Receiving a run's checkpoints, piece by piece. They are listed only once all have been verified."""

import errno
import shutil
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from rlboard.errors import InvalidInput, TooBusy
from rlboard.rundir.atomic import link_synced, read_json_or_none, sync, write_json
from rlboard.rundir.checkpoints import Checkpoint, CheckpointIndex, checkpoint_path, digest_of
from rlboard.rundir.disk import LEAST_FREE_BYTES, NO_ROOM
from rlboard.rundir.layout import CHECKPOINT_INDEX, CHECKPOINTS
from rlboard.rundir.uploads import Missing


def require_room(folder: Path, size: int) -> None:
    """Refuse bytes that would leave the disk too full for the queue to work."""
    usage = shutil.disk_usage(folder)
    if usage.total > 0 and usage.free < LEAST_FREE_BYTES + size:
        raise OSError(errno.ENOSPC, NO_ROOM)


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def _fault_of(path: Path, checkpoint: Checkpoint) -> str | None:
    with path.open("rb") as file:
        if digest_of(file) != checkpoint.sha256:
            return "does not match its sha256"
    try:
        # It reads only the header, and checks that the tensors cover the file exactly.
        with safe_open(path, "numpy"):
            return None
    except SafetensorError:
        return "is not a safetensors file"


class UploadedWeights:
    """The checkpoints of one uploaded run. The caller holds the run's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._incoming = folder, folder / CHECKPOINTS / ".incoming"
        self._expected = self._incoming / "expected.json"

    def held(self) -> CheckpointIndex:
        """The index, without any checkpoint whose file is missing or cut short, as in a backup it may be."""
        index = read_json_or_none(self._folder / CHECKPOINT_INDEX, CheckpointIndex) or CheckpointIndex()
        index.checkpoints = [
            saved for saved in index.checkpoints if _size(self._path_of(saved)) == saved.size
        ]
        return index

    def expect(self, index: CheckpointIndex) -> Missing:
        """Take the list of the checkpoints that the run now keeps, and drop pieces of any others."""
        # Without `parents`, which would bring back the folder of a run that is being deleted.
        self._incoming.parent.mkdir(exist_ok=True)
        self._incoming.mkdir(exist_ok=True)
        wanted = {saved.sha256 for saved in index.checkpoints}
        for path in self._incoming.iterdir():
            if path.stem not in wanted:
                path.unlink()
        missing = self._missing(index)
        sizes = {saved.sha256: saved.size for saved in index.checkpoints}
        require_room(self._folder, sum(sizes[sha256] - received for sha256, received in missing.items()))
        write_json(self._expected, index)
        return self._advance(index)

    def append(self, sha256: str, offset: int, piece: bytes) -> Missing:
        """Add a piece of an expected file, unless it is not the next one."""
        index = read_json_or_none(self._expected, CheckpointIndex) or self.held()
        checkpoint = next((saved for saved in index.checkpoints if saved.sha256 == sha256), None)
        if checkpoint is None:
            raise TooBusy("sha256: is not in the latest list of the run's checkpoints; send the list first")
        if not self._expected.exists():
            return Missing({})
        if self._missing(index).get(sha256) == offset:
            if not 0 < len(piece) <= checkpoint.size - offset:
                raise InvalidInput("body", f"should have from 1 to {checkpoint.size - offset:,} bytes")
            require_room(self._folder, len(piece))
            with self._partial(checkpoint).open("ab") as file:
                file.write(piece)
        return self._advance(index)

    def _path_of(self, checkpoint: Checkpoint) -> Path:
        return checkpoint_path(self._folder, checkpoint.step)

    def _partial(self, checkpoint: Checkpoint) -> Path:
        return self._incoming / f"{checkpoint.sha256}.part"

    def _verified(self, checkpoint: Checkpoint) -> Path:
        return self._incoming / f"{checkpoint.sha256}.whole"

    def _missing(self, index: CheckpointIndex) -> dict[str, int]:
        held = {(saved.step, saved.sha256, saved.size) for saved in self.held().checkpoints}
        return {
            saved.sha256: _size(self._partial(saved))
            for saved in index.checkpoints
            if (saved.step, saved.sha256, saved.size) not in held
            and _size(self._verified(saved)) != saved.size
        }

    def _advance(self, index: CheckpointIndex) -> Missing:
        """Verify the files that are complete, and publish the list if none is missing."""
        for saved in index.checkpoints:
            if _size(partial := self._partial(saved)) >= saved.size:
                fault = "is longer than its size" if _size(partial) > saved.size else None
                if fault := fault or _fault_of(partial, saved):
                    partial.unlink()
                    raise InvalidInput("checkpoints", f"the file of step {saved.step} {fault}")
                sync(partial)
                partial.replace(self._verified(saved))
        if not (missing := self._missing(index)):
            self._publish(index)
        return Missing(missing)

    def _publish(self, index: CheckpointIndex) -> None:
        for saved in index.checkpoints:
            if _size(self._verified(saved)) == saved.size:
                link_synced(self._verified(saved), self._path_of(saved))
        for name in ("best", "latest"):
            link = self._folder / CHECKPOINTS / f"{name}.safetensors"
            if found := index.find(name):
                link_synced(self._path_of(found), link)
            else:
                link.unlink(missing_ok=True)
        write_json(self._folder / CHECKPOINT_INDEX, index)
        # Only now, so that the index never names a missing file.
        listed = set(map(self._path_of, index.checkpoints))
        for path in set((self._folder / CHECKPOINTS).glob("step-*.safetensors")) - listed:
            path.unlink()
        shutil.rmtree(self._incoming)
