"""Reading many folders for the first time, on more than one core.

Parsing holds Python's interpreter lock, so the work is shared with helper processes. Each writes segments
of its own, and hands back entries that the index takes as if they had come from its cache. What a helper
fails to deliver is simply read afterwards.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import msgspec

from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.storage.point_store import PointStore, StoreManifest
from rlboard.processes.cores import usable_cores
from rlboard.processes.parent import watch_parent

BYTES_PER_HELPER = 150 << 20
"""Less would not repay the half second and the hundred megabytes that a helper costs."""
MOST_HELPERS = 3
_FOLDERS_PER_CLAIM = 8


class _Task(msgspec.Struct):
    entries: list[FolderState]
    segments: str
    first_series: int
    stride: int


class Delivery(msgspec.Struct):
    entries: list[FolderState]
    points: StoreManifest


def helpers_worth_starting(entries: Sequence[FolderState]) -> int:
    size = sum(entry.data_bytes() for entry in entries)
    return min(usable_cores() - 1, MOST_HELPERS, size // BYTES_PER_HELPER, len(entries) // _FOLDERS_PER_CLAIM)


def unclaimed(entries: Iterable[FolderState], folder: Path) -> Iterator[FolderState]:
    """Those that this process reaches first. Making a folder is the claim, since only one can succeed."""
    mine = False
    for place, entry in enumerate(entries):
        if place % _FOLDERS_PER_CLAIM == 0:
            mine = False
            with suppress(OSError):
                (folder / str(place)).mkdir()
                mine = True
        if mine:
            yield entry


def read_anew(entry: FolderState, points: PointStore) -> None:
    growth = SeriesChanges()
    entry.describe()
    entry.read(points, growth)
    points.drop(growth.unused)
    # Memory that is used again is much faster than new memory.
    points.forget_remembered()


class Helpers:
    def __init__(self, entries: list[FolderState], points: PointStore, count: int, folder: Path) -> None:
        self.folder = folder
        first = points.share_numbers(count + 1)
        (folder / "task").write_bytes(
            msgspec.msgpack.encode(_Task(entries, str(points.folder), first, count + 1))
        )
        command = [sys.executable, "-P", "-m", __spec__.name, str(folder)]
        self.processes = [
            Popen([*command, str(number)], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
            for number in range(1, count + 1)
        ]

    def deliveries(self) -> Iterator[Delivery]:
        # From now on every claim fails, which also ends the helpers soon if this process stopped early.
        self.folder.rename(self.folder.with_name("closed"))
        for process in self.processes:
            # Not `communicate`, which closes standard input, and so would tell the child to exit.
            assert process.stdout
            with suppress(msgspec.MsgspecError):
                yield msgspec.msgpack.decode(process.stdout.read(), type=Delivery)


@contextmanager
def start_helpers(entries: list[FolderState], points: PointStore, count: int) -> Iterator[Helpers]:
    with tempfile.TemporaryDirectory(prefix="rlboard-") as name:
        folder = Path(name, "claims")
        folder.mkdir()
        helpers = Helpers(entries, points, count, folder)
        try:
            yield helpers
        finally:
            for process in helpers.processes:
                with process:
                    process.kill()


def main() -> None:
    folder, number = Path(sys.argv[1]), int(sys.argv[2])
    watch_parent()
    task = msgspec.msgpack.decode((folder / "task").read_bytes(), type=_Task)
    points = PointStore(Path(task.segments), StoreManifest(task.first_series + number))
    points.share_numbers(task.stride)
    done = []
    for entry in unclaimed(task.entries, folder):
        read_anew(entry, points)
        done.append(entry)
    sys.stdout.buffer.write(msgspec.msgpack.encode(Delivery(done, points.snapshot(all_in_segments=True))))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
