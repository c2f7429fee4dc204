"""One attempt at a run in this process, with its outcome recorded in its folder."""

import signal
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import FrameType

import torch
from threadpoolctl import ThreadpoolController

from rlboard.credentials import hide_in_text, hiding_in_output
from rlboard.errors import RlboardError, summarise
from rlboard.processes.identity import ProcessId
from rlboard.rundir.code_copies import importing_copies
from rlboard.rundir.commands import latest_code
from rlboard.rundir.config import read_run_config
from rlboard.rundir.credentials import run_credentials
from rlboard.rundir.disk import NO_ROOM, is_out_of_space
from rlboard.rundir.evaluations import PLAN, is_evaluation
from rlboard.rundir.grants import check_allowed, working_where_submitted
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import AttemptEnd, FolderGone, Lease, LeaseLost
from rlboard.rundir.status import record_end, update_status
from rlboard.rundir.worker_log import append_to_log, overwrite_in_log
from rlboard.spec.env_spec import EnvSpec
from rlboard.trainer.baseline import score_baseline
from rlboard.trainer.compile_wait import announcing, interruptible
from rlboard.trainer.run.best_weights import Row
from rlboard.trainer.run.loop import Held, Report, Stopped, train
from rlboard.trainer.run.rescore import score_again
from rlboard.trainer.run.state import WorkerHooks
from rlboard.usercode.registrations import import_modules

_LOGGED = ("train_return", "eval_return", "test_return")
_COMPILING = "compiling kernels, which later runs will reuse"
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


class _Attempt:
    def __init__(self, folder: Path, supervisor: ProcessId | None, report: Report) -> None:
        self._folder, self._supervisor, self._report = folder, supervisor, report
        self._should_stop, self._lease = _StopSignal(), Lease(folder)
        self._credentials = run_credentials(folder)
        self._hide = partial(hide_in_text, known=self._credentials)
        self._has_compiled, self._compile_seconds = False, 0.0

    def _log(self, message: str) -> None:
        with suppress(OSError):
            sys.stdout.flush()
            append_to_log(self._folder, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {self._hide(message)}")

    def _log_and_report(self, step: int, row: Row) -> None:
        if "eval_return" in row or "test_return" in row:
            scores = ", ".join(f"{key} {row[key]:,.2f}" for key in _LOGGED if key in row)
            self._log(f"step {step:,}: {scores}")
        self._report(step, row)

    def _say_compiling(self, is_compiling: bool, seconds: float) -> None:
        if not self._has_compiled:
            self._has_compiled = True
            self._log(_COMPILING)
            if not self._supervisor and sys.stderr.isatty():
                print(f"{_COMPILING.capitalize()}.", file=sys.stderr)
        # What is only a notice must not fail the run, nor be taken for a failure of numba.
        with suppress(OSError, LeaseLost):
            self._lease.check()
            self._compile_seconds += seconds
            update_status(
                self._folder, compiling=is_compiling, compile_seconds=round(self._compile_seconds, 3)
            )

    def _train(self, imports: Iterable[str]) -> None:
        status = self._lease.wait_until_granted() if self._supervisor else self._lease.take()
        self._compile_seconds = status.compile_seconds
        if status.interruption:
            self._log(f"interrupted: {status.interruption}")
        config = read_run_config(self._folder)
        is_scoring = is_evaluation(self._folder.name) and (self._folder / PLAN).exists()
        if not (is_scoring or config.baseline):
            self._log(f"training {config.algorithm} on {config.env} with seed {config.seed}")
        torch.set_num_threads(config.resources.cpus)
        hooks = WorkerHooks(
            self._log, self._lease.check, status.interruption, stop_cancels=not self._supervisor
        )
        data = DataFolder(self._folder.parents[2 if is_scoring else 1])
        latest = config.model_copy(update={"code": latest_code(self._folder, config.code)})
        check_allowed(data, latest)
        with importing_copies(data, latest.code), announcing(self._say_compiling):
            import_modules(imports)
            with working_where_submitted(EnvSpec.of_run(latest)):
                if is_scoring:
                    with interruptible(self._should_stop, Stopped):
                        score_again(self._folder, config, self._should_stop, hooks)
                elif config.baseline:
                    score_baseline(self._folder, config, self._should_stop, self._log_and_report, hooks)
                else:
                    train(self._folder, config, self._should_stop, self._log_and_report, hooks)

    def run(self, imports: Iterable[str]) -> AttemptEnd:
        try:
            self._train(imports)
        except (Stopped, KeyboardInterrupt) as stop:
            self._log("waiting for the rest of its population" if isinstance(stop, Held) else "stopped")
            self._lease.check()
            if self._supervisor:
                # Or the run would look as if its worker had died, until the supervisor has recorded why.
                update_status(self._folder, worker=None)
            else:
                record_end(self._folder, "cancelled")
            return AttemptEnd.STOPPED
        except BaseException as error:
            if isinstance(error, LeaseLost) or (self._supervisor and is_out_of_space(error)):
                raise
            self._lease.check()
            self._log(f"failed\n{traceback.format_exc()}")
            cause = f"{NO_ROOM} ({error})" if is_out_of_space(error) else summarise(error)
            record_end(self._folder, "failed", self._hide(cause), self._hide(traceback.format_exc()))
        else:
            self._lease.check()
            record_end(self._folder, "finished")
            self._log("finished")
        finally:
            overwrite_in_log(self._folder, self._credentials)
            self._lease.close()
        return AttemptEnd.RECORDED


def work(
    folder: Path,
    imports: Iterable[str] = (),
    supervisor: ProcessId | None = None,
    report: Report = lambda step, row: None,
) -> AttemptEnd:
    """A run that is stopped is `cancelled`, unless it has a supervisor, who knows why and records that."""
    attempt = _Attempt(folder.absolute(), supervisor, report)
    # Small networks gain nothing from more threads, and denormal numbers slow Adam severalfold.
    torch.set_num_threads(1)
    _THREAD_POOLS.limit(limits=1)
    torch.set_flush_denormal(True)
    try:
        with hiding_in_output(run_credentials(folder)):
            return attempt.run(imports)
    except LeaseLost as lost:
        if isinstance(lost, FolderGone) and not supervisor:
            raise RlboardError(f"{folder} was removed or moved, so its training has ended") from None
        return AttemptEnd.STOPPED
    except OSError as error:
        if supervisor and is_out_of_space(error):
            return AttemptEnd.NO_ROOM
        raise
