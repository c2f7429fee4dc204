"""Folders with a `metrics.jsonl`: rlboard's own, and anybody else's."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rlboard.app.readers.json_rows import JsonRows, parse_object
from rlboard.app.readers.plain import clean_text, plain, to_text, to_time, to_whole
from rlboard.app.readers.protocol import Batch, Description
from rlboard.app.readers.table import to_points
from rlboard.app.readers.tail import MAX_LINE_BYTES, Position, new_lines, open_regular
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.layout import CHECKPOINT_INDEX, CONFIG, METRICS, STATUS
from rlboard.rundir.status import current_status
from rlboard.spec.files import decode_text

T = TypeVar("T")

_MAX_CONFIG_BYTES = 4 << 20
# They say which run this is, where it is or how it was logged, and not what was trained.
_NOT_CONFIGURATION = frozenset(
    {"format_version", "versions", "device", "log_every", "preset", "notes", "seeds"}
    | {"id", "run_id", "experiment_id", "uuid", "pid", "host", "hostname"}
    | {"timestamp", "date", "time", "start_time", "started_at", "finished_at", "updated_at"}
    | {"path", "dir", "logdir", "outdir", "tag", "sweep", "sweep_name"}
)
_PATH_ENDINGS = ("_dir", "_path", "_folder")


def _read_config(folder: Path) -> dict[str, Any]:
    with open_regular(folder / CONFIG) as file:
        data = file.read(_MAX_CONFIG_BYTES + 1)
    if len(data) > _MAX_CONFIG_BYTES:
        raise ValueError(f"it is larger than {_MAX_CONFIG_BYTES >> 20} MB")
    config = json.loads(decode_text(data))
    if not isinstance(config, dict):
        raise ValueError("it should hold one JSON object")
    return dict(plain(config))


def _take(config: dict[str, Any], *names: str) -> Any:
    """Removes every one of these keys, and returns the first value."""
    values = [config.pop(name, None) for name in names]
    return next((value for value in values if value is not None), None)


def _take_object(config: dict[str, Any], name: str) -> dict[str, Any]:
    """Any other kind of value stays behind, as an ordinary parameter."""
    return config.pop(name) or {} if isinstance(config.get(name, 0), dict | None) else {}


def _oldest_file_time(folder: Path) -> str | None:
    times = []
    for name in (CONFIG, METRICS):
        with suppress(OSError):
            times.append((folder / name).stat().st_mtime)
    return to_time(min(times, default=None))


def _from_config(folder: Path, config: dict[str, Any]) -> Description:
    own = "format_version" in config and "versions" in config
    mpn_rl = "model_type" in config or {"experiment_name", "env_name"} <= config.keys()
    params = _take_object(config, "params")
    seed = _take(config, "seed", "random_seed")
    nested_seed = _take(params, "seed")
    seed = nested_seed if seed is None else seed
    tags = _take(config, "tags") or config.get("tag")
    description = Description(
        source="rlboard" if own else "jsonl",
        state="queued" if own else "unknown",
        name=to_text(_take(config, "name", "experiment_name", "run_name", "exp_name"))
        or clean_text(folder.name),
        env=to_text(_take(config, "env", "env_name", "env_id")),
        algorithm=to_text(_take(config, "algorithm", "algo")) or ("dqn" if mpn_rl else None),
        model=to_text(_take(config, "model", "model_type")),
        seed=to_text(seed) if to_whole(seed) is None else to_whole(seed),
        steps=to_whole(_take(config, "steps")),
        env_kwargs=_take_object(config, "env_kwargs"),
        evaluation=_take_object(config, "evaluation"),
        tags=[text for tag in (tags if isinstance(tags, list) else [tags]) if (text := to_text(tag))],
        created_at=to_time(_take(config, "created_at")) or _oldest_file_time(folder),
        confirms=to_text(_take(config, "confirms")),
    )
    description.params = params
    if not own:
        for key, value in config.items():
            if key in _NOT_CONFIGURATION or key.endswith(_PATH_ENDINGS):
                description.details[key] = value
            else:
                params.setdefault(key, value)
    return description


class JsonlReader:
    data_files: tuple[str, ...] = (METRICS,)
    described_by: tuple[str, ...] = (CONFIG, STATUS, CHECKPOINT_INDEX)

    def __init__(self) -> None:
        self._rows = JsonRows()

    def claims(self, names: Collection[str]) -> bool:
        return METRICS in names

    def describe(self, folder: Path) -> Description:
        warnings = []

        def attempt(name: str, read: Callable[[Path], T]) -> T | None:
            try:
                return read(folder)
            except FileNotFoundError:
                return None
            except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
                warnings.append(f"{name} could not be read: {getattr(error, 'strerror', error)}")
                return None

        run = _from_config(folder, attempt(CONFIG, _read_config) or {})
        # Other tools' folders may use these names for something else.
        if run.source == "rlboard" or warnings:
            before = len(warnings)
            if status := attempt(STATUS, current_status):
                run.state, run.error, run.traceback = status.state, status.error, status.traceback
                run.started_at, run.finished_at, run.device = (
                    status.started_at,
                    status.finished_at,
                    status.device,
                )
                run.pid = status.worker.pid if status.worker and status.worker.is_local else None
                warnings += status.warnings
            elif len(warnings) > before:
                run.state = "unknown"
            if index := attempt(CHECKPOINT_INDEX, read_index):
                run.best = index.find("best")
        run.warnings = warnings
        return run

    def read(self, folder: Path, cursor: dict[str, Any]) -> Iterator[Batch]:
        step_key, last_step = cursor.get("step_key"), cursor.get("last_step")
        position = Position(*cursor.get("position", ()))
        for block in new_lines(folder / METRICS, position, lambda line: parse_object(line) is not None):
            if block.restart:
                step_key = last_step = None
            table = self._rows.parse(block)
            if block.too_long:
                table.problems.append((block.first_line, f"is longer than {MAX_LINE_BYTES >> 20} MB"))
            points = to_points(table, step_key, last_step)
            step_key, last_step = points.step_key, points.last_step
            yield Batch(
                {"position": block.end, "step_key": step_key, "last_step": last_step},
                points.series,
                block.restart,
                points.rewind_to,
                [f"{METRICS} line {line} {cause}, and was skipped" for line, cause in sorted(table.problems)],
                step_key,
            )
