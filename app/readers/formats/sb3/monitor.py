"""Monitor files: one row for each episode, and one file for each parallel environment."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.files import peek_text
from rlboard.app.readers.formats.sb3.evaluations import read_episodes
from rlboard.app.readers.formats.tables.csv_rows import CsvFile
from rlboard.app.readers.protocol import Chunk, Facts, NewPoints, ReadRequest, Series
from rlboard.numeric import to_number

_COLUMNS = ("r", "l", "t")
_MAX_EPISODE_LENGTH = 2**40
# Not parsed as JSON, which the line no longer is once a spreadsheet has split and quoted it.
_STARTED = re.compile(r't_start"*: *"*(\d+(?:[.,]\d+)?)')
_ENV = re.compile(r'env_id"*: *"+([^"\r\n]+)')


def monitor_header(path: Path) -> tuple[float | None, str | None]:
    """Return the time at which the file was begun, and the environment's id."""
    text = peek_text(path, 4096)
    started, env = _STARTED.search(text), _ENV.search(text)
    return started and to_number(started[1].replace(",", ".")), env[1] if env and env[1] != "None" else None


Episodes = dict[str, NDArray[np.float64]]
"""A monitor's columns, plus `when` each episode ended and the number of the `file` that it is in."""


class _File(msgspec.Struct, omit_defaults=True):
    cursor: Any = {}
    latest: float = 0
    notes: list[str] = []


class _State(msgspec.Struct, omit_defaults=True):
    files: dict[str, _File] = {}
    last: tuple[float, float] | None = None
    """The time at which the last episode ended, and the number of its file."""
    step: int = 0
    is_shared: bool | None = None
    """Whether `EvalCallback` plays on the training environment. None until it has evaluated."""


class _Restart(Exception):
    """An episode that was read before has changed, or a new one belongs before it."""


def _new_episodes(folder: Path, name: str, file: _File, chunk: Chunk) -> list[Episodes]:
    """Read the new episodes of one file, and advance its cursor."""
    started, read_before = monitor_header(folder / name)[0], bool(file.cursor)
    parts: list[Episodes] = []
    warnings: list[str] = []
    for rows in CsvFile(folder / name, lambda cell: cell.lower() in _COLUMNS).new_rows(file.cursor):
        if rows.restart:
            if read_before:
                raise _Restart
            parts, warnings, file.latest = [], [], 0
        table = rows.table
        file.cursor, file.notes = rows.cursor, [f"{name} {note}" for note in rows.notes]
        columns = {
            key.lower() if key.lower() in _COLUMNS else key: table.dense(key) for key in table.numeric_keys
        }
        length, elapsed = (columns.setdefault(key, table.dense(key)) for key in ("l", "t"))
        is_whole = (length >= 0) & (length < _MAX_EPISODE_LENGTH) & (length == np.floor(length))
        usable = is_whole & ~np.isnan(elapsed)
        problems = [
            (line, "lacks a whole l or a t, and was skipped") for line in table.lines[~usable].tolist()
        ]
        warnings += [f"{name} line {line} {cause}" for line, cause in sorted(table.problems + problems)]
        if usable.any():
            # A resumed run appends to the file, with a clock that starts again.
            when = np.maximum.accumulate(np.maximum(elapsed[usable] + (started or 0), file.latest))
            file.latest = float(when[-1])
            parts.append({key: values[usable] for key, values in columns.items()} | {"when": when})
    chunk.warnings += warnings
    chunk.notes += file.notes
    if started is None and file.latest:
        chunk.notes.append(f"{name} has no t_start, so its episodes may be out of order")
    return parts


def _in_order_of_ending(parts: list[Episodes]) -> Episodes:
    def column(key: str) -> NDArray[np.float64]:
        return np.concatenate([part.get(key, np.full(len(part["when"]), np.nan)) for part in parts])

    order = np.argsort(column("when"), kind="stable")
    return {key: column(key)[order] for key in dict.fromkeys(key for part in parts for key in part)}


def _steps_between_evaluations(episodes: Episodes, path: Path) -> NDArray[np.int64] | None:
    """Return the step of each training episode, and -1 for the episodes of `evaluations.npz`.

    Returns None if the monitor does not hold the evaluation episodes.
    """
    timesteps, played = read_episodes(path)
    if not len(timesteps) or "ep_lengths" not in played or "r" not in episodes:
        return None
    lengths, rewards = episodes["l"].astype(np.int64), episodes["r"]
    sums, step = np.concatenate(([0], lengths.cumsum())), np.full(len(lengths), -1)
    start, so_far, count = 0, 0, played["results"].shape[1]
    for timestep, results, ep_lengths in zip(
        timesteps.tolist(), played["results"], played["ep_lengths"], strict=True
    ):
        # Its episodes come after the last training episode that had ended by then.
        latest = int(np.searchsorted(sums, sums[start] + timestep - so_far, "right")) - 1
        matches = (
            first
            for first in range(min(latest, len(lengths) - count), start - 1, -1)
            if np.array_equal(lengths[first : first + count], ep_lengths)
            and np.allclose(rewards[first : first + count], results, atol=1e-4)
        )
        if (first := next(matches, None)) is None:
            return None
        step[start:first] = so_far + lengths[start:first].cumsum()
        start, so_far = first + count, timestep
    step[start:] = so_far + lengths[start:].cumsum()
    # Episodes that are all alike match anywhere, so they show nothing.
    return step if np.ptp(lengths) or np.ptp(rewards) else None


def _read(request: ReadRequest, state: _State) -> Chunk:
    names = [name for name in request.source.files if not name.lower().endswith(".npz")]
    evaluations = [request.folder / name for name in request.source.files if name not in names]
    if evaluations and state.last and state.is_shared is not False:
        raise _Restart
    chunk = Chunk(state, step_key="cumulative l", aliases={"train_return": "r", "episode_length": "l"})
    parts = [
        episodes | {"file": np.full(len(episodes["when"]), float(place))}
        for place, name in enumerate(names)
        for episodes in _new_episodes(request.folder, name, state.files.setdefault(name, _File()), chunk)
    ]
    if not parts:
        return chunk
    episodes = _in_order_of_ending(parts)
    when, files = episodes.pop("when"), episodes.pop("file")
    if state.last and (when[0], files[0]) < state.last:
        raise _Restart
    step = state.step + episodes["l"].astype(np.int64).cumsum()
    state.last, state.step = (float(when[-1]), float(files[-1])), int(step[-1])
    kept: Any = slice(None)
    if evaluations and state.is_shared is None:
        # It may be half written. Its own source says so, and it is tried again when it changes.
        with suppress(OSError, ValueError):
            shared = _steps_between_evaluations(episodes, evaluations[0])
            state.is_shared = shared is not None
            if shared is not None:
                step, kept = shared, shared >= 0
    step = step[kept] // request.frame_skip
    curves = NewPoints(
        series={key: Series(step, when[kept], values[kept]) for key, values in episodes.items()}
    )
    if request.source.run:
        # Each of the folder's runs has a header of its own.
        curves.facts = Facts(env=monitor_header(request.paths[0])[1])
    chunk.runs = [curves]
    return chunk


def read_monitors(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the episodes in the order in which they ended. The step is the running sum of their lengths."""
    try:
        chunk = _read(request, msgspec.convert(cursor, _State))
    except _Restart:
        chunk = _read(request, _State())
        chunk.restart = True
    except OSError:
        # Some files' cursors have moved past episodes that were never handed on.
        yield Chunk({}, restart=True)
        raise
    yield chunk
