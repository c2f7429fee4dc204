"""One attempt at a script's run, with its outcome recorded in the run's folder. Start at `work`."""

import re
import shlex
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, MutableSequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import FrameType

from rlboard.app.script_worker.environment import script_environment
from rlboard.app.script_worker.found_logs import LogFollower
from rlboard.app.script_worker.joining import join, why_unranked
from rlboard.app.script_worker.metrics_copy import MetricsCopy
from rlboard.credentials import hide_in_text
from rlboard.errors import RlboardError, summarise
from rlboard.processes.keeper import KeptCommand, Outcome, adopt_orphans, kill_descendants
from rlboard.processes.scratch import shared_scratch_folder
from rlboard.rundir.config import read_run_config
from rlboard.rundir.credentials import run_credentials
from rlboard.rundir.disk import is_full, is_out_of_space
from rlboard.rundir.layout import ATTEMPTS, LOG
from rlboard.rundir.lease import AttemptEnd, Lease, LeaseLost
from rlboard.rundir.script_output import OUTPUT, start_anew
from rlboard.rundir.status import record_end, record_waiting, update_status
from rlboard.rundir.worker_log import append_to_log, overwrite_in_log, trim_log
from rlboard.scripts.fingerprint import check_unchanged
from rlboard.scripts.script import Script

_POLL_SECONDS = 0.25
_READING_SHARE = 0.05
"""The most of a core that following the logs takes while the script runs."""
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
"""The signals that interrupt a script, which is then started again. Any other is a crash, and fails it."""
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_FOREGROUND_GRACE_SECONDS = 4.0
_LAST_LINES, _LAST_BYTES, _LONGEST_CAUSE = 40, 16 << 10, 300
_MOST_WARNINGS = 30
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|NotFound)\b")


class _Interrupted(Exception):
    """Something other than its worker killed the script, with the signal that is the argument."""


class _CannotRun(RlboardError):
    """The script cannot be run as it was submitted. That says nothing of how well the run would train."""


def _keep_beating(beats: MutableSequence[int]) -> None:
    """Tell the supervisor that this worker lives. A script may be silent for hours, and has not hung."""
    while True:
        beats[0] += 1
        time.sleep(_POLL_SECONDS)


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return "was killed by " + {known.value: known.name for known in signal.Signals}.get(-status, "a signal")


class _Attempt:
    """Starts the script, copies its metrics while it runs, and records how it ended."""

    def __init__(
        self, folder: Path, script: Script, grace_seconds: float, echo: Callable[[str], object] | None
    ) -> None:
        """`echo` is for a run in the foreground. Without it, the run has a supervisor."""
        self._echo, self._is_supervised, self._echoed = echo, echo is None, 0
        self._folder, self._script, self._grace_seconds = folder, script, grace_seconds
        self._lease, self._credentials = Lease(folder), run_credentials(folder)
        self._hide = partial(hide_in_text, known=self._credentials)
        self._copy = MetricsCopy(folder, self._lease.check)
        self._command: KeptCommand | None = None
        self._kill_at: float | None = None
        self._log_start = 0
        self._joined = join([])
        self._shown_warnings: list[str] | None = None
        self._shown_names: dict[str, str] = {}
        for number in _STOP_SIGNALS:
            signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, number: int, frame: FrameType | None) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + self._grace_seconds
            if self._command:
                self._command.terminate()

    def _log(self, message: str) -> None:
        with suppress(OSError):
            with (self._folder / LOG).open("a+b") as log:
                log.seek(max(0, log.seek(0, 2) - 1))
                new_line = "" if log.read(1) in (b"", b"\n") else "\n"
            now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
            append_to_log(self._folder, f"{new_line}{now} {self._hide(message)}")

    def _echo_log(self) -> None:
        """Show the log's new lines in the foreground, and keep it small, as a supervisor would."""
        if self._echo:
            with suppress(OSError), (self._folder / LOG).open("rb") as log:
                log.seek(self._echoed)
                new = log.read()
                new = new[: max(new.rfind(b"\n"), new.rfind(b"\r")) + 1]
                self._echo(self._hide(new.decode(errors="replace")))
                trim_log(self._folder)
                self._echoed = min(self._echoed + len(new), log.seek(0, 2))

    def _last_lines(self) -> list[str]:
        """The last lines that the script printed in this attempt, as a terminal would have left them."""
        with (self._folder / LOG).open("rb") as log:
            # The middle of a long log may have been cut out since.
            size = log.seek(0, 2)
            log.seek(max(self._log_start if self._log_start <= size else 0, size - _LAST_BYTES))
            text = _TERMINAL_CODE.sub("", self._hide(log.read(_LAST_BYTES).decode(errors="replace")))
        lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
        return [line for line in lines if line][-_LAST_LINES:]

    def _show_warnings(self, *first: str) -> None:
        """Put the warnings in the status, with the names that the script has for its metrics."""
        warnings = [*first, *self._joined.warnings][:_MOST_WARNINGS]
        if earlier := sum(1 for _ in (self._folder / ATTEMPTS).glob("*")):
            tries = "an earlier attempt" if earlier == 1 else f"{earlier} earlier attempts"
            warnings.append(f"its script was started anew; the files of {tries} are in {ATTEMPTS}/")
        names = self._joined.logged_as
        if (warnings, names) != (self._shown_warnings, self._shown_names):
            self._lease.check()
            update_status(self._folder, warnings=list(map(self._hide, warnings)), logged_as=names)
            self._shown_warnings, self._shown_names = warnings, names

    def _copy_metrics(self, follower: LogFollower) -> None:
        if follower.update():
            self._joined = join(follower.logs())
            self._copy.write(follower.read(self._joined.series_ids))
            self._show_warnings()

    def _checked_arguments(self) -> list[str]:
        """The command line, if the script and its declaration are still those of the submission."""
        config = read_run_config(self._folder)
        try:
            check_unchanged(self._script, config.code)
            return self._script.argv(config, self._folder / OUTPUT)
        except (RlboardError, OSError) as error:
            raise _CannotRun(str(error)) from error

    def _start(self) -> KeptCommand:
        status = self._lease.wait_until_granted() if self._is_supervised else self._lease.take()
        if status.interruption:
            self._log(f"interrupted: {status.interruption}")
        config, output = read_run_config(self._folder), self._folder / OUTPUT
        arguments, cwd = self._checked_arguments(), self._script.working_directory(output)
        if attempt := start_anew(self._folder):
            self._log(f"starting anew; the files so far are in {attempt.relative_to(self._folder)}")
        self._show_warnings()
        self._log(f"running {shlex.join(arguments)} in {cwd}")
        self._log_start = (self._folder / LOG).stat().st_size
        environment = script_environment(self._script, config, self._folder)
        self._command = KeptCommand(arguments, cwd, environment, self._folder / LOG)
        if self._kill_at is not None:
            self._command.terminate()
        return self._command

    def _follow(self, command: KeptCommand, follower: LogFollower) -> Outcome | None:
        """Copy metrics until the script ends. Returns None if it was told to stop."""
        next_reading = 0.0
        while (outcome := command.wait(_POLL_SECONDS)) is None:
            self._lease.check()
            self._echo_log()
            now = time.monotonic()
            if self._kill_at is not None and now >= self._kill_at:
                command.kill()
                self._log(f"the script was killed, {self._grace_seconds:g} s after SIGTERM")
                break
            if self._kill_at is None and now >= next_reading:
                used = time.process_time()
                self._copy_metrics(follower)
                next_reading = now + (time.process_time() - used) / _READING_SHARE
        return outcome if self._kill_at is None else None

    def _record(self, outcome: Outcome, follower: LogFollower) -> None:
        if outcome.start_error:
            raise _CannotRun(f"its script could not be started: {outcome.start_error}")
        lines = self._last_lines()
        if outcome.left_processes:
            self._log("the script left processes behind, which were killed")
        if outcome.status == 0:
            unranked = why_unranked(list(self._joined.series_ids))
            self._show_warnings(*([unranked, *follower.unread()] if unranked else []))
            for remark in [*self._joined.origins, *(self._shown_warnings or ())]:
                self._log(remark)
            record_end(self._folder, "finished")
            self._log("finished")
            return
        cause = f"its script {_how_it_ended(outcome.status)}"
        if -outcome.status in _FROM_OUTSIDE and self._is_supervised:
            self._log(cause)
            raise _Interrupted(-outcome.status)
        if self._is_supervised:
            # It may have read a file that was being edited.
            self._checked_arguments()
        self._log(f"failed: {cause}")
        # A tracker may print a summary of its own after the traceback.
        telling = list(filter(_EXCEPTION.match, lines)) or lines
        if telling:
            cause += f": {telling[-1].strip()[:_LONGEST_CAUSE]}"
        record_end(self._folder, "failed", cause, "\n".join(lines) or None)

    def _run_script(self) -> AttemptEnd:
        with ExitStack() as stack:
            command = self._start()
            stack.callback(command.kill)
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=shared_scratch_folder()))
            follower = stack.enter_context(closing(LogFollower(self._folder / OUTPUT, Path(scratch))))
            outcome = self._follow(command, follower)
            if outcome and outcome.status and self._is_supervised and is_full(self._folder):
                return AttemptEnd.NO_ROOM
            self._copy_metrics(follower)
            self._copy.sync()
            self._lease.check()
            if outcome is None:
                self._log("stopped")
                if self._is_supervised:
                    # Or the run would look as if its worker had died, until the supervisor has recorded why.
                    update_status(self._folder, worker=None)
                else:
                    record_end(self._folder, "cancelled")
                return AttemptEnd.STOPPED
            self._record(outcome, follower)
        return AttemptEnd.RECORDED

    def run(self) -> AttemptEnd:
        try:
            return self._run_script()
        except _Interrupted:
            raise
        except Exception as error:
            if self._is_supervised and is_out_of_space(error):
                return AttemptEnd.NO_ROOM
            self._lease.check()
            cause = self._hide(str(error) if isinstance(error, RlboardError) else summarise(error))
            if self._is_supervised and isinstance(error, _CannotRun):
                # A failure would count against the configuration, on a board and in a study's verdict.
                self._log(f"paused: {cause}")
                record_waiting(self._folder, "paused", cause)
                return AttemptEnd.RECORDED
            trace = None if isinstance(error, RlboardError) else self._hide(traceback.format_exc())
            self._log(f"failed: {trace or cause}")
            record_end(self._folder, "failed", cause, trace)
            return AttemptEnd.RECORDED
        finally:
            self._echo_log()
            overwrite_in_log(self._folder, self._credentials)
            self._lease.close()


def work(folder: Path, script: Script, grace_seconds: float, beats: MutableSequence[int]) -> AttemptEnd:
    """Carry out a script's run in this process, which a supervisor has started for that alone.

    SIGTERM is passed on to the script, which is killed if it is still there after `grace_seconds`.
    """
    threading.Thread(target=_keep_beating, args=(beats,), daemon=True).start()
    adopt_orphans()
    try:
        return _Attempt(folder.absolute(), script, grace_seconds, echo=None).run()
    except _Interrupted as interrupted:
        kill_descendants()
        # The worker ends as its script did, so that the supervisor counts a retry and says why.
        number = interrupted.args[0]
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    except LeaseLost:
        pass
    return AttemptEnd.STOPPED


def run_in_foreground(
    folder: Path, script: Script, echo: Callable[[str], object] = lambda text: None
) -> None:
    """Carry out a script's run with no supervisor. Call it in the main thread, where Ctrl-C cancels the run.

    `echo` is given each new part of the run's log. The run's status says how it ended.
    """
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    try:
        _Attempt(folder.absolute(), script, _FOREGROUND_GRACE_SECONDS, echo).run()
    except LeaseLost:
        raise RlboardError(f"{folder} was removed or moved, so its script has been ended") from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
