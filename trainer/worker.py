"""One run from start to end in this process, with its outcome recorded in its folder."""

import signal
import sys
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from types import FrameType

import torch
from threadpoolctl import ThreadpoolController

from rlboard.errors import summarise
from rlboard.rundir.layout import CONFIG, LOG, set_aside_attempt
from rlboard.rundir.status import ProcessId, Status, now, record_end, write_status
from rlboard.spec.environments import import_modules
from rlboard.spec.run import RunConfig
from rlboard.trainer.loop import Report, Row, Stopped, train

_LOGGED = ("train_return", "eval_return", "test_return")
_THREAD_POOLS = ThreadpoolController()


class _StopSignal:
    """The first SIGINT or SIGTERM asks the loop to stop; a second one interrupts whatever is running."""

    def __init__(self) -> None:
        self._received = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._received:
            raise KeyboardInterrupt
        self._received = True

    def __call__(self) -> bool:
        return self._received


def work(
    folder: Path,
    imports: Iterable[str] = (),
    supervisor: ProcessId | None = None,
    report: Report = lambda step, row: None,
) -> bool:
    """Leaves the run `finished` or `failed`, or returns True if a signal stopped it.

    A run that is stopped is `cancelled`, unless it has a supervisor, who knows why and records that.
    """
    should_stop = _StopSignal()
    # Small networks gain nothing from more threads, and denormal numbers slow Adam severalfold.
    torch.set_num_threads(1)
    _THREAD_POOLS.limit(limits=1)
    torch.set_flush_denormal(True)

    def log(message: str) -> None:
        sys.stdout.flush()
        with (folder / LOG).open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {message}\n")

    def log_and_report(step: int, row: Row) -> None:
        if "eval_return" in row or step >= config.steps:
            log(f"step {step:,}: " + ", ".join(f"{key} {row[key]:,.2f}" for key in _LOGGED if key in row))
        report(step, row)

    try:
        if earlier := set_aside_attempt(folder):
            log(f"starting again; the interrupted attempt is in {earlier.relative_to(folder)}")
        write_status(folder, Status("running", now(), worker=ProcessId.current(), supervisor=supervisor))
        config = RunConfig.model_validate_json((folder / CONFIG).read_bytes())
        log(f"training {config.algorithm} on {config.env} for {config.steps:,} steps with seed {config.seed}")
        import_modules(imports)
        train(folder, config, should_stop, log_and_report)
    except (Stopped, KeyboardInterrupt):
        log("stopped")
        if supervisor is None:
            record_end(folder, "cancelled")
        return True
    except BaseException as error:
        log(f"failed\n{traceback.format_exc()}")
        record_end(folder, "failed", summarise(error), traceback.format_exc())
    else:
        log("finished")
        record_end(folder, "finished")
    return False
