"""Logging from a training loop of your own. It needs no server, and imports no torch."""

import atexit
import json
import math
import os
import platform
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import rlboard
from rlboard.credentials import credentials_in, hide_credentials, hide_in_text
from rlboard.errors import InvalidInput, WrongState, summarise
from rlboard.naming.names import meaning_of
from rlboard.nested import flatten
from rlboard.numeric import to_number
from rlboard.processes.exit_watch import ExitWatch
from rlboard.processes.identity import ProcessId
from rlboard.projects import default_project, project_name
from rlboard.rundir.atomic import write_json
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.layout import CONFIG, DEFAULT_DATA, DataFolder, new_run_id
from rlboard.rundir.logged_weights import STEP_KEY
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.script_output import logger_number, new_logger_folder, queued_run
from rlboard.rundir.status import (
    State,
    Status,
    now,
    record_end,
    start_heartbeat,
    status_or_none,
    update_status,
    write_status,
)
from rlboard.spec.settings import as_setting

if TYPE_CHECKING:
    from rlboard.remote.sender import Sender

_ROW_KEYS = ("step", "time")
_MAX_WARNINGS = 50
_MAX_EVALUATIONS = 10_000


def _to_int(field: str, value: Any) -> int:
    try:
        number = value.item() if hasattr(value, "item") else value
        if number == int(number) and abs(number) <= 2**53:
            return int(number)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise InvalidInput(field, f"should be a whole number up to 2^53, got {value!r}")


def _to_number(key: str, value: Any) -> Any:
    """Convert a scalar, a boolean or numeric text to a Python number. Anything else is returned as it is."""
    try:
        value = value.item() if hasattr(value, "item") else value
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInput(repr(key), f"should be a single number: {error}") from error
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and (number := to_number(value)) is not None:
        return number
    return value


def _tensors(state: Mapping[Any, Any]) -> dict[str, Any]:
    tensors = dict(flatten(state))
    for key, value in tensors.items():
        if not (hasattr(value, "detach") or hasattr(value, "__array__") or isinstance(value, int | float)):
            raise InvalidInput(key, f"should be a tensor, an array or a number, not {type(value).__name__}")
    return tensors


def _to_safetensors(state: Mapping[Any, Any], metadata: dict[str, str]) -> bytes:
    import numpy as np

    tensors = _tensors(state)
    if not any(hasattr(value, "detach") for value in tensors.values()):
        from safetensors.numpy import save

        return save({name: np.array(value, order="C") for name, value in tensors.items()}, metadata)
    # The caller has tensors, and so has imported torch already.
    torch, save_tensors = sys.modules["torch"], import_module("safetensors.torch").save
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    copies = {
        name: torch.as_tensor(value).detach().cpu().contiguous().clone() for name, value in tensors.items()
    }
    return bytes(save_tensors(copies, metadata))


class _RecentEvaluations:
    """A run's `eval_return` at recent steps, which scores the checkpoints that are saved without a score."""

    def __init__(self) -> None:
        self.key: str | None = None
        self._recent: deque[tuple[int, float]] = deque(maxlen=_MAX_EVALUATIONS)

    def consider(self, key: str) -> None:
        """Track this key from now on if it is a better `eval_return`, by the ranking that the index uses."""
        meaning, so_far = meaning_of(key), meaning_of(self.key or "")
        if meaning and meaning.canonical == "eval_return" and (so_far is None or meaning.rank < so_far.rank):
            self.key = key
            self._recent.clear()

    def add(self, step: int, value: Any) -> None:
        number = value.item() if hasattr(value, "item") else value
        if isinstance(number, int | float) and math.isfinite(number):
            self._recent.append((step, number))

    def at(self, step: int) -> float | None:
        returns = [value for logged_at, value in self._recent if logged_at == step]
        return sum(returns) / len(returns) if returns else None


class RunLogger:
    """A run that is being logged, as `start_run` returns it. Use it in a `with` block, or call `finish()`.

    The run is `failed` after an exception, a non-zero exit status or a kill, and `cancelled` after Ctrl-C.
    Other machines see a kill after five minutes.
    Without a `with` block or `finish()`, the status of `raise SystemExit` or `sys.exit(main())` cannot be
    seen, nor how a thread ended. The run is then `cancelled` if it stopped more than one logging interval
    short of its `steps`, and otherwise `finished`.
    """

    def __init__(
        self,
        folder: Path,
        steps: int | None = None,
        credentials: frozenset[str] = frozenset(),
        sender: "Sender | None" = None,
    ) -> None:
        self._credentials, self._sender = credentials, sender
        self.id, self.path, self.steps = folder.name, folder, steps
        self._checkpoints, self._evaluations = CheckpointStore(folder), _RecentEvaluations()
        self._steps_to_score: set[int] = set()
        self._known_keys: set[str] = set()
        self._number_types: set[type] = {int, float}
        self._warnings: list[str] = []
        self._last_step = self._longest_gap = 0
        self._begin()

    def _begin(self) -> None:
        self._metrics, self._exit = MetricsWriter(self.path), ExitWatch()
        self._pid, self._ended = os.getpid(), threading.Event()
        start_heartbeat(self.path, self._ended)
        atexit.register(self._at_exit)
        if self._sender:
            self._sender.start()

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """Log one row. Values are numbers, NumPy or torch scalars, or dictionaries of those.

        Each row gets `step` and `time`. So a metric named `step` is refused, and one named `time` is stored
        as `logged/time`. Lists and non-numeric text get no curve.
        """
        if self._ended.is_set():
            raise WrongState(f"the run {self.id} has ended")
        if type(step) is not int:
            step = _to_int("step", step)
        if self._known_keys.issuperset(metrics) and self._number_types.issuperset(
            map(type, metrics.values())
        ):
            self._metrics.write(step, metrics)
        else:
            metrics = self._write_checked(step, metrics)
        if (key := self._evaluations.key) and key in metrics:
            self._evaluations.add(step, metrics[key])
            if step in self._steps_to_score and (score := self._evaluations.at(step)) is not None:
                self._checkpoints.set_score(step, score)
        if step > self._last_step:
            self._longest_gap = max(self._longest_gap, step - self._last_step)
            self._last_step = step

    def _write_checked(self, step: int, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Check, convert and write a row that has a new key or a new type of value.

        Returns the written row.
        """
        if "step" in metrics:
            raise InvalidInput("step", "is the first argument, and cannot be a metric too")
        row = dict(self._numbers(metrics))
        self._metrics.write(step, row)
        for key in row:
            if key not in self._known_keys:
                self._known_keys.add(key)
                self._evaluations.consider(key)
        return row

    def _numbers(self, metrics: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        """Yield each metric's stored name and value, with nested keys joined by `/`."""
        for key, value in flatten(metrics, "/"):
            if key.lower() in _ROW_KEYS:
                self.warn(
                    f"the metric {key} is kept as logged/{key}, since each row has its own {key.lower()}"
                )
                key = f"logged/{key}"
            number = _to_number(key, value)
            if isinstance(number, str | list | tuple):
                self.warn(f"{key} was logged as a {type(number).__name__}, not a number, and has no curve")
            elif hasattr(value, "item") and not isinstance(value, str):
                self._number_types.add(type(value))
            yield key, hide_credentials(number, key) if isinstance(number, str | list) else number

    def warn(self, text: str) -> None:
        """Add a warning to the run's page, unless it is there already."""
        if text not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.append(text)
            update_status(self.path, warnings=self._warnings)

    def save_checkpoint(self, state: Mapping[str, Any], step: int, score: float | None = None) -> None:
        """Save weights as a safetensors file. The latest and the three with the highest `score` are kept.

        The default `score` is the `eval_return` of that step, whether that is logged before or after.

        A checkpoint with no score is kept only while it is the latest.
        """
        self.save_with_metadata(state, step, score, {})

    def save_with_metadata(
        self, state: Mapping[str, Any], step: int, score: float | None, metadata: dict[str, str]
    ) -> None:
        """Save weights as `save_checkpoint` does, with extra metadata in the file's header."""
        if not isinstance(state, Mapping):
            raise InvalidInput("state", "should be a dictionary of tensors, such as model.state_dict()")
        step = _to_int("step", step)
        weights = _to_safetensors(state, {STEP_KEY: str(step)} | metadata)
        if score is None:
            self._steps_to_score.add(step)
            score = self._evaluations.at(step)
        else:
            self._steps_to_score.discard(step)
            score = float(score)
        self._checkpoints.save(step, weights, score if score is not None and math.isfinite(score) else None)

    def finish(self, error: BaseException | None = None) -> None:
        """End the run, as failed if an error is given. Only the first call counts."""
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self._end("finished")
        elif isinstance(error, KeyboardInterrupt):
            self._end("cancelled")
        else:
            self._end("failed", summarise(error), "".join(traceback.format_exception(error)))

    def _end(self, state: State, error: str | None = None, trace: str | None = None) -> None:
        if self._ended.is_set() or os.getpid() != self._pid:
            return
        self._ended.set()
        atexit.unregister(self._at_exit)
        self._metrics.close()
        error, trace = (text and hide_in_text(text, self._credentials) for text in (error, trace))
        record_end(self.path, state, error, trace)
        if self._sender:
            self._sender.finish()

    def reopen(self, steps: int | None) -> None:
        """Continue a run that has ended, up to `steps` in all."""
        self.steps = steps
        self.update_config(steps=steps)
        cleared = dict.fromkeys(("finished_at", "error", "traceback"))
        update_status(self.path, state="running", worker=ProcessId.current(), **cleared)
        self._begin()

    def update_config(self, **changes: Any) -> None:
        write_json(self.path / CONFIG, json.loads((self.path / CONFIG).read_bytes()) | changes)

    def uncaught_error(self) -> BaseException | None:
        """Return the exception that is ending the program, if one is known."""
        return self._exit.cause()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.finish(error)

    def _at_exit(self) -> None:
        if os.getpid() != self._pid:
            return
        cause = self._exit.cause()
        # A loop that logs at intervals may end up to one interval after its last row.
        is_short = self.steps is not None and self._last_step + self._longest_gap < self.steps
        if cause is None and is_short and not self._exit.ran_to_its_end():
            self.warn(
                f"its program exited at step {self._last_step:,} of {self.steps:,}, with an unknown "
                "status; if a run is meant to end early, call finish() or use a with block"
            )
            self._end("cancelled")
        else:
            self.finish(cause)


class _JoinedLogger(RunLogger):
    """The logger inside a queued script. It writes a run of its own under the script's `{run_dir}`.

    The worker copies the metrics from there, so the queued run keeps its settings, and ends with the process.
    """

    def __init__(self, queued: Path, config: dict[str, Any], status: Status) -> None:
        folder = new_logger_folder(queued)
        write_json(folder / CONFIG, hide_credentials(config))
        write_status(folder, status)
        super().__init__(folder, config["steps"], credentials_in(config))
        self.id, self._started_at = queued.name, status.started_at
        if logger_number(folder) == 1:
            self._checkpoints = CheckpointStore(queued, self._check_attempt)

    def _check_attempt(self) -> None:
        """Raise if the script has been started anew elsewhere, which moves this attempt's folder away."""
        status = status_or_none(self.path)
        if not (status and status.started_at == self._started_at):
            raise WrongState(f"the run {self.id} has been started anew, or its folder is gone")


def own_versions() -> dict[str, str]:
    return {"rlboard": rlboard.__version__, "python": platform.python_version()}


def _project(given: object) -> str | None:
    if given is None:
        return default_project()
    if not isinstance(given, str):
        raise InvalidInput("project", "should be a string")
    try:
        return project_name(given)
    except ValueError as error:
        raise InvalidInput("project", str(error)) from error


def start_run(
    env: str | None = None,
    algorithm: str | None = None,
    seed: int | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    model: str | None = None,
    steps: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    tags: Iterable[str] = (),
    project: str | None = None,
    data: str | os.PathLike[str] | None = None,
    url: str | None = None,
    token: str | None = None,
) -> RunLogger:
    """Start a run in the data folder: `data`, or else `RLBOARD_DATA`, or else `./rlboard-data`.

    Its `project` is by default that of `RLBOARD_PROJECT`, and `-` is none.
    With `url`, the run is kept in the folder's `outbox/`, and sent to that server in the background.
    The `token` is by default that of `RLBOARD_TOKEN`.
    In a script that rlboard has queued, it joins that run instead, whatever its arguments are.

    Runs with equal `params` and `steps` are seeds of one configuration. Of values that are not JSON:
    - A class, or a function at the top of a module, is recorded by its name.
    - A lambda, closure, bound method or partial is recorded by its code and the values that it uses, except a
      seed or an output folder. Code compares equal within one minor version of Python.
    - Another callable is recorded by its `repr` or its attributes, and any other object by its `str`.
    """
    folder = DataFolder(Path(data or os.environ.get("RLBOARD_DATA") or DEFAULT_DATA).expanduser().resolve())
    seed = None if seed is None else _to_int("seed", seed)
    steps = None if steps is None else _to_int("steps", steps)
    config = {
        "format_version": 1,
        "source": "start_run",
        "name": name or " on ".join(str(word) for word in (algorithm, env) if word) or "unnamed",
        "env": env,
        "algorithm": algorithm,
        "model": model,
        "seed": seed,
        "steps": steps,
        "params": params or {},
        "env_kwargs": env_kwargs or {},
        "tags": [tags] if isinstance(tags, str) else list(tags),
        "project": _project(project),
        "created_at": now(),
        "versions": own_versions(),
    }
    run_id = new_run_id(algorithm, env, seed)
    config = as_setting(config)
    status = Status("running", now(), worker=ProcessId.current(), heartbeat=True)
    if queued := queued_run():
        return _JoinedLogger(queued, config, status)
    if url is not None:
        # Here, since a run that stays on this disk has no use for an HTTP client.
        from rlboard.remote.sender import Sender

        sender = Sender(url, token)
        path = sender.create_run(folder, run_id, hide_credentials(config), status)
        run = RunLogger(path, steps, credentials_in(config) | sender.credentials, sender)
    elif token is not None:
        raise InvalidInput("token", "goes with url")
    else:
        folder.stage_run(run_id, hide_credentials(config))
        write_status(folder.hidden(run_id), status)
        run = RunLogger(folder.reveal_run(run_id), steps, credentials_in(config))
    for key, setting in flatten({section: config[section] for section in ("params", "env_kwargs")}):
        if isinstance(setting, str) and setting.startswith("<") and setting.endswith(" object>"):
            run.warn(f"{key} is known only by its class, so runs that differ in it are taken for seeds")
    return run
