"""Logging from a training loop of your own. It needs no server, and imports no torch."""

import atexit
import math
import os
import platform
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import rlboard
from rlboard.errors import InvalidInput, WrongState, summarise
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.layout import DEFAULT_DATA, STATUS, DataFolder, new_run_id
from rlboard.rundir.metrics import MetricsWriter
from rlboard.rundir.status import HEARTBEAT_SECONDS, ProcessId, State, Status, now, record_end, write_status


def _whole(field: str, value: Any) -> int:
    try:
        number = value.item() if hasattr(value, "item") else value
        if number == int(number) and abs(number) <= 2**53:
            return int(number)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise InvalidInput(field, f"should be a whole number up to 2^53, got {value!r}")


def as_setting(value: Any) -> Any:
    """A parameter as JSON can hold it, and the same in every process, so that seeds group."""
    if isinstance(value, Mapping):
        return {str(key): as_setting(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_setting(item) for item in value]
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    if hasattr(value, "tolist"):
        return as_setting(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, bool | int | float | str | None):
        return value
    return re.sub(r" at 0x[0-9a-f]+", "", str(value))


def _tensors(state: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in state.items():
        if isinstance(value, Mapping):
            found |= _tensors(value, f"{prefix}{key}.")
        elif hasattr(value, "detach") or hasattr(value, "__array__") or isinstance(value, int | float):
            found[f"{prefix}{key}"] = value
        else:
            raise InvalidInput(
                f"{prefix}{key}", f"should be a tensor, an array or a number, not {type(value).__name__}"
            )
    return found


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


class RunLogger:
    """What `start_run` returns. Use it in a `with` block, or call `finish()`."""

    def __init__(self, folder: Path) -> None:
        self.id, self.path = folder.name, folder
        self._metrics, self._checkpoints = MetricsWriter(folder), CheckpointStore(folder)
        self._pid, self._ended = os.getpid(), threading.Event()
        self._open = True
        threading.Thread(target=self._beat, name="rlboard heartbeat", daemon=True).start()
        self._earlier_error = getattr(sys, "last_value", None)
        atexit.register(self._at_exit)

    def log(self, step: int, metrics: Mapping[str, Any]) -> None:
        """One row. Values are numbers, NumPy's or torch's scalars, or dictionaries of those."""
        if not self._open:
            raise WrongState(f"the run {self.id} has ended")
        if type(step) is not int:
            step = _whole("step", step)
        if "step" in metrics:
            raise InvalidInput("step", "is the first argument, and cannot be a metric too")
        self._metrics.write(step, metrics)

    def save_checkpoint(self, state: Mapping[str, Any], step: int, score: float | None = None) -> None:
        """Keeps the latest, and the three with the highest `score`, as safetensors files."""
        if not isinstance(state, Mapping):
            raise InvalidInput("state", "should be a dictionary of tensors, such as model.state_dict()")
        step, score = _whole("step", step), None if score is None else float(score)
        weights = _to_safetensors(state, {"step": str(step)})
        self._checkpoints.save(step, weights, score if score is not None and math.isfinite(score) else None)

    def finish(self, error: BaseException | None = None) -> None:
        """Ends the run: as failed, if an error is given. Only the first call counts."""
        if not self._open or os.getpid() != self._pid:
            return
        self._open = False
        self._ended.set()
        atexit.unregister(self._at_exit)
        self._metrics.close()
        state: State = "cancelled" if isinstance(error, KeyboardInterrupt) else "finished"
        if error is None or state == "cancelled" or (isinstance(error, SystemExit) and not error.code):
            record_end(self.path, state)
        else:
            record_end(self.path, "failed", summarise(error), "".join(traceback.format_exception(error)))

    def uncaught_error(self) -> BaseException | None:
        """The exception that is ending the program, if one is."""
        error = getattr(sys, "last_value", None)
        return None if error is self._earlier_error else error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.finish(error)

    def _at_exit(self) -> None:
        self.finish(self.uncaught_error())

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self.path / STATUS)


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
    data: str | os.PathLike[str] | None = None,
) -> RunLogger:
    """Begins a run in the data folder: `data`, or else `RLBOARD_DATA`, or else `./rlboard-data`."""
    folder = DataFolder(Path(data or os.environ.get("RLBOARD_DATA") or DEFAULT_DATA).expanduser().resolve())
    seed = None if seed is None else _whole("seed", seed)
    config = {
        "format_version": 1,
        "source": "start_run",
        "name": name or " on ".join(str(each) for each in (algorithm, env) if each) or "unnamed",
        "env": env,
        "algorithm": algorithm,
        "model": model,
        "seed": seed,
        "steps": None if steps is None else _whole("steps", steps),
        "params": params or {},
        "env_kwargs": env_kwargs or {},
        "tags": [tags] if isinstance(tags, str) else list(tags),
        "created_at": now(),
        "versions": {"rlboard": rlboard.__version__, "python": platform.python_version()},
    }
    run_id = new_run_id(algorithm, env, seed)
    folder.stage_run(run_id, as_setting(config))
    write_status(folder.hidden(run_id), Status("running", now(), worker=ProcessId.current(), heartbeat=True))
    return RunLogger(folder.reveal_run(run_id))
