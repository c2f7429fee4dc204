"""The files of Sacred's `FileStorageObserver`, which PyMARL uses, read without Sacred.

Sacred empties and rewrites each file at every heartbeat. Values that JSON has no type for are in jsonpickle's
notation, from which numbers are picked out. Nothing in it is ever imported or called.
"""

import base64
import json
import math
import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlboard.app.readers.files import read_text
from rlboard.app.readers.formats.limits import MAX_KEYS, first_few, is_valid_step
from rlboard.app.readers.formats.resumes import KeySteps
from rlboard.app.readers.formats.whole_files import read_whole
from rlboard.app.readers.protocol import Chunk, NewPoints, ReadRequest, Series
from rlboard.app.readers.values import clean_text, parse_json
from rlboard.numeric import to_number
from rlboard.rundir.status import State
from rlboard.spec.validation import quote

INFO = "info.json"
MAX_SERIES_BYTES = 64 << 20
MAX_RUN_BYTES = 4 << 20
MAX_TRACEBACK_LENGTH = 20_000

_STATES: dict[str, State] = {
    "QUEUED": "queued",
    "RUNNING": "running",
    "COMPLETED": "finished",
    "FAILED": "failed",
    "INTERRUPTED": "cancelled",
    "TIMEOUT": "cancelled",
}
_NUMPY_TYPES = {"f2": "e", "f4": "f", "f8": "d", "i4": "i", "i8": "q"}
_TORCH_TYPES = {b"Half": "e", b"Float": "f", b"Double": "d", b"Int": "i", b"Long": "q"}
_TORCH_TYPE = re.compile(rb"ctorch\n(Half|Float|Double|Int|Long)Storage\n")
# A saved storage ends with a list of its one key, the number of its elements, and then the elements.
_TORCH_ELEMENTS = re.compile(rb"[0-9]q\x01a\..{8}", re.DOTALL)


class HalfWritten(ValueError):
    """The file stops early, because it is being rewritten or its writer died."""


class SacredRun(NamedTuple):
    """What `run.json` says about a run."""

    name: str | None
    """The name of the experiment, which its runs share."""
    state: State
    """PyMARL exits without telling Sacred, so its runs say `running` for ever, as do killed ones."""
    started: float | None
    error: str | None
    traceback: str | None
    heartbeat: float | None


def _load(path: Path, limit: int) -> dict[str, Any]:
    text = read_text(path, limit)
    try:
        content = parse_json(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    except json.JSONDecodeError as error:
        at_the_end = len(text[error.pos :].strip()) < len("-Infinity")
        if text[:1] in ("", "{") and (at_the_end or error.msg.startswith("Unterminated string")):
            raise HalfWritten("it is half written") from error
        raise
    if not isinstance(content, dict):
        raise ValueError("it should hold one object")
    if len(content) > MAX_KEYS:
        raise ValueError(f"it has more than {MAX_KEYS:,} keys")
    return content


def _torch_number(storage: bytes, place: int) -> float | None:
    kind, before = _TORCH_TYPE.search(storage), _TORCH_ELEMENTS.search(storage)
    if not kind or not before:
        return None
    packing = f"<{_TORCH_TYPES[kind[1]]}"
    return float(struct.unpack_from(packing, storage, before.end() + place * struct.calcsize(packing))[0])


def _rebuilt_number(function: str, arguments: Any) -> float | None:
    """Decode the number that a NumPy or torch constructor would make of these arguments."""
    match function.rpartition(".")[2], arguments:
        case "scalar", [{"py/reduce": [_, {"py/tuple": [str(kind), *_]}, *_]}, {"py/b64": str(data)}]:
            return float(struct.unpack(f"<{_NUMPY_TYPES[kind]}", base64.b64decode(data))[0])
        case "_rebuild_tensor_v2", [
            {"py/reduce": [_, {"py/tuple": [{"py/b64": str(data)}]}, *_]},
            int(place),
            {"py/tuple": [] | [1]},
            *_,
        ] if place >= 0:
            return _torch_number(base64.b64decode(data), place)
    return None


def _number(value: Any) -> float | None:
    """Decode a Python, NumPy or torch number. Returns None for anything else."""
    match value:
        case float() | int():
            return float(value) if isinstance(value, bool) else to_number(value)
        case {"py/object": str(kind)} if kind.startswith("numpy."):
            match value.get("value", value.get("values")):
                case (float() | int() as number) | [float() | int() as number]:
                    return _number(number)
        case {"py/reduce": [{"py/function": str(function)}, {"py/tuple": arguments}, *_]}:
            try:
                return _rebuilt_number(function, arguments)
            except (KeyError, ValueError, OverflowError, struct.error):
                return None
    return None


def _seconds(text: Any) -> float | None:
    """Convert one of Sacred's times, which are in UTC and do not say so, to a timestamp."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _numbers(values: list[Any]) -> list[float | None]:
    return [value if type(value) is float else _number(value) for value in values]


def _add_series(
    found: dict[str, Series], key: str, steps: list[Any], values: list[Any], times: Any, problems: list[str]
) -> None:
    count = min(len(steps), len(values))
    # The file is written by another thread, which may come between a step and its value.
    if abs(len(steps) - len(values)) > 1:
        problems.append(
            f"has {len(steps):,} steps and {len(values):,} values of {quote(key)}, and the rest were skipped"
        )
    numbers = _numbers(values[:count])
    step, value = np.array(_numbers(steps[:count]), np.float64), np.array(numbers, np.float64)
    time = np.full(count, math.nan)
    if isinstance(times, list):
        time[: len(times)] = np.array([_seconds(text) for text in times[:count]], np.float64)
    good = is_valid_step(step) & np.array([number is not None for number in numbers], np.bool_)
    if bad := count - np.count_nonzero(good):
        problems.append(
            f"has no number or no whole step for {bad:,} of the points of {quote(key)}, which were skipped"
        )
    if good.any():
        value[np.isinf(value)] = math.nan
        found[clean_text(key)] = Series(step[good].astype(np.int64), time[good], value[good])


def read_metrics(path: Path, problems: list[str] | None = None) -> dict[str, Series]:
    """Read `metrics.json`, which `log_scalar` writes.

    The points are in the order of logging, so steps may repeat or fall. What was skipped is added to
    `problems`, as phrases to follow the file's name.
    """
    found: dict[str, Series] = {}
    skipped: list[str] = []
    for key, metric in _load(path, MAX_SERIES_BYTES).items():
        match metric:
            case {"steps": list(steps), "values": list(values)}:
                _add_series(found, key, steps, values, metric.get("timestamps"), skipped)
            case _:
                skipped.append(f"has no lists of steps and values for {quote(key)}, which was skipped")
    if problems is not None:
        problems += first_few(skipped)
    return found


def read_info(path: Path, problems: list[str] | None = None) -> dict[str, Series]:
    """Read PyMARL's `info.json`, which has the steps of `KEY` under `KEY_T` and no times.

    See `read_metrics`.
    """
    info = _load(path, MAX_SERIES_BYTES)
    found: dict[str, Series] = {}
    skipped: list[str] = []
    for key, values in info.items():
        if not isinstance(values, list):
            continue
        if isinstance(steps := info.get(f"{key}_T"), list):
            _add_series(found, key, steps, values, None, skipped)
        elif not key.endswith("_T") and values and _number(values[0]) is not None:
            skipped.append(f"has no steps for {quote(key)}, which was skipped")
    if problems is not None:
        problems += first_few(skipped)
    return found


def read_run(path: Path) -> SacredRun:
    """Read `run.json`."""
    run = _load(path, MAX_RUN_BYTES)
    experiment, trace = run.get("experiment"), run.get("fail_trace")
    name = experiment.get("name") if isinstance(experiment, dict) else None
    lines = trace if isinstance(trace, list) else [trace]
    parts = [clean_text(line) for line in lines if type(line) is str]
    # The last part is the exception, whose message may have several lines.
    error = parts[-1].strip() if parts else ""
    return SacredRun(
        name=clean_text(name) if isinstance(name, str) else None,
        state=_STATES.get(str(run.get("status")), "unknown"),
        started=_seconds(run.get("start_time")),
        error=error.partition("\n")[0][:300] or None,
        traceback="".join(parts)[-MAX_TRACEBACK_LENGTH:] or None,
        heartbeat=_seconds(run.get("heartbeat")),
    )


def read_sacred(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the curves in `metrics.json` or `info.json`."""
    [name] = request.source.files
    problems: list[str] = []
    read = read_info if name.lower() == INFO else read_metrics

    def parse(path: Path) -> dict[str, Series]:
        curves, steps = NewPoints(), KeySteps()
        for key, points in read(path, problems).items():
            steps.add(key, points, curves, problems)
        return curves.series

    chunk = read_whole(request, parse, "step")
    chunk.warnings = [f"{name} {problem}" for problem in problems]
    yield chunk
