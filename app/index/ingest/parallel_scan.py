"""Reading many folders for the first time, on more than one core.

Parsing holds Python's interpreter lock, so the work is shared with helper processes. Each writes segments of
its own, and hands back folder states that the index takes as if they had come from its cache. What a helper
fails to deliver is simply read afterwards.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import msgspec

from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.storage.point_store import PointStore, StoreManifest
from rlboard.processes.cores import usable_cores
from rlboard.processes.parent import watch_parent

TrackProgress = Callable[[list[Any]], Iterable[Any]]
"""Wraps a long list of work, to show a progress bar or to stop early."""

BYTES_PER_HELPER = 150 << 20
"""With less to read, a helper would not repay the half second and the hundred megabytes that it costs."""
MOST_HELPERS = 3
_FOLDERS_PER_CLAIM = 8


class _Assignment(msgspec.Struct):
    """What every helper is told."""

    states: list[FolderState]
    segment_folder: str
    first_series_id: int
    process_count: int


class _Delivery(msgspec.Struct):
    """What one helper has read."""

    states: list[FolderState]
    points: StoreManifest


def helpers_worth_starting(states: Sequence[FolderState]) -> int:
    size = sum(state.data_bytes() for state in states)
    return min(usable_cores() - 1, MOST_HELPERS, size // BYTES_PER_HELPER, len(states) // _FOLDERS_PER_CLAIM)


def _read_unclaimed(states: Iterable[FolderState], claims: Path, points: PointStore) -> Iterator[FolderState]:
    """Read the folders that this process claims first. A claim is a `mkdir`, which only one can win."""
    is_claimed = False
    for position, state in enumerate(states):
        if position % _FOLDERS_PER_CLAIM == 0:
            is_claimed = False
            with suppress(OSError):
                (claims / str(position)).mkdir()
                is_claimed = True
        if is_claimed:
            changes = SeriesChanges()
            state.describe()
            state.read(points, changes)
            points.drop(changes.unused)
            # Memory that is used again is much faster than new memory.
            points.clear_cache()
            yield state


def read_in_parallel(
    states: list[FolderState], points: PointStore, helper_count: int, progress: TrackProgress
) -> tuple[list[FolderState], list[StoreManifest]]:
    """Read folders in this process and in helpers.

    Returns the states of the folders that were read, and the helpers' manifests for `points` to adopt.
    """
    first_series_id = points.interleave_ids(helper_count + 1)
    assignment = _Assignment(states, str(points.folder), first_series_id, helper_count + 1)
    with tempfile.TemporaryDirectory(prefix="rlboard-") as scratch:
        claims = Path(scratch, "claims")
        claims.mkdir()
        (claims / "assignment").write_bytes(msgspec.msgpack.encode(assignment))
        command = [sys.executable, "-P", "-m", __spec__.name, str(claims)]
        helpers = [
            Popen([*command, str(number)], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
            for number in range(1, helper_count + 1)
        ]
        try:
            read, manifests = list(_read_unclaimed(progress(states), claims, points)), []
            # From now on every claim fails, which also ends the helpers soon if this process stopped early.
            claims.rename(claims.with_name("closed"))
            for helper in helpers:
                # Not `communicate`, which closes standard input, and so would tell the helper to exit.
                assert helper.stdout
                with suppress(msgspec.MsgspecError):
                    delivery = msgspec.msgpack.decode(helper.stdout.read(), type=_Delivery)
                    read += delivery.states
                    manifests.append(delivery.points)
            return read, manifests
        finally:
            for helper in helpers:
                with helper:
                    helper.kill()


def main() -> None:
    """Run a helper. Its arguments are the folder of claims and its own number."""
    claims, number = Path(sys.argv[1]), int(sys.argv[2])
    watch_parent()
    assignment = msgspec.msgpack.decode((claims / "assignment").read_bytes(), type=_Assignment)
    points = PointStore(Path(assignment.segment_folder), StoreManifest(assignment.first_series_id + number))
    points.interleave_ids(assignment.process_count)
    read = list(_read_unclaimed(assignment.states, claims, points))
    sys.stdout.buffer.write(msgspec.msgpack.encode(_Delivery(read, points.flush(all_in_segments=True))))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
