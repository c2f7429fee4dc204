"""Carrying out the commands that are sent to a run while it trains: pause, evaluate, change, and so on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from rlboard.rundir.commands import Event, read_commands, read_events, write_events
from rlboard.rundir.layout import COMMANDS
from rlboard.rundir.status import now
from rlboard.trainer.run.save_checkpoint import save_full_checkpoint, save_weights_if_new
from rlboard.trainer.run.state import RunState
from rlboard.usercode.record import Code


class LiveCommands:
    """The worker's side of a run's commands: it reads `commands.json`, and writes `events.json`."""

    def __init__(self, folder: Path, fence: Callable[[], None], submitted_code: Code) -> None:
        self._folder, self._fence, self._submitted_code = folder, fence, submitted_code
        self._file_version: object = None
        self._commands = read_commands(folder)
        self._events: list[Event] = []
        with suppress(msgspec.MsgspecError):
            self._events = read_events(folder)
        self.done = 0
        """The number of the last command that was carried out."""
        self.requested_evaluation: Event | None = None
        """An `evaluate` command, which is carried out with the next row of metrics."""

    def last_done_by(self, step: int) -> int:
        """The number of the last command that had been carried out at that step."""
        return max((event.command or 0 for event in self._events if (event.step or 0) <= step), default=0)

    def rewind(self, done: int) -> None:
        """Go back to a checkpoint. The commands after number `done` are waiting again."""
        self.done = done
        self._events = [event for event in self._events if (event.command or 0) <= done]

    def carried_out(self) -> list[Event]:
        return [command for command in self._commands if (command.command or 0) <= self.done]

    def waiting(self) -> list[Event]:
        """The commands that are still to be carried out. The file is read again only if it has changed."""
        with suppress(FileNotFoundError):
            stat = (self._folder / COMMANDS).stat()
            if (version := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._file_version:
                self._file_version, self._commands = version, read_commands(self._folder)
        return [command for command in self._commands if (command.command or 0) > self.done]

    def code_so_far(self) -> Code:
        """The code that the run has trained on until now."""
        return next((event.code for event in reversed(self._events) if event.code), self._submitted_code)

    def is_extended(self) -> bool:
        return any(command.steps for command in self.carried_out())

    def is_cancelled(self) -> bool:
        return bool(self._commands) and self._commands[-1].kind == "cancel"

    def record(self, event: Event, step: int, warnings: list[str]) -> None:
        """Add to `events.json` that this took effect at that step."""
        self._fence()
        events = [*self._events, replace(event, step=step, warnings=warnings)]
        write_events(self._folder, events)
        self._events, self.done = events, event.command or self.done

    def record_recovery(self, step: int, cause: str | None, warnings: list[str]) -> None:
        self.record(Event("recover", now(), cause=cause), step, warnings)


def carry_out_commands(run: RunState, is_stopping: bool = False) -> None:
    """Carry out the waiting commands, up to one that has to wait for something else."""
    done_before, waiting = run.commands.done, run.commands.waiting()
    for command in waiting:
        has_ended = run.progress.row_step >= run.config.steps or run.progress.stop_reason
        if command.kind == "evaluate" and not has_ended:
            run.commands.requested_evaluation = command
            break
        # It is the supervisor who stops a run, and the step at which it does is the one to record.
        if command.kind in ("pause", "cancel") and command is waiting[-1] and not is_stopping:
            break
        _record(run, command, _carry_out(run, command))
    if run.commands.done != done_before and not is_stopping:
        save_full_checkpoint(run)


def finish_requested_evaluation(run: RunState) -> None:
    """Record the `evaluate` command, if there was one, now that its row has been written."""
    if command := run.commands.requested_evaluation:
        _record(run, command, [])
        run.commands.requested_evaluation = None
        save_full_checkpoint(run)


def _carry_out(run: RunState, command: Event) -> list[str]:
    """Returns the warnings to record with the command."""
    if command.kind == "checkpoint":
        save_weights_if_new(run)
        run.store.pin(run.progress.step)
    if command.kind == "extend":
        run.store.pin()
        run.progress.stop_reason = None
    if command.code and command.code.environment != run.commands.code_so_far().environment:
        # What the run has achieved was on another task.
        run.store.forget_scores()
        run.envs.episodes.forget_scores()
        run.progress.best_rank = None
        run.progress.solved_step, run.evaluator.cut_short = None, False
        run.write_status(solved_step=None)
    return run.rebuild_agent(command) if command.params or command.steps else []


def _record(run: RunState, command: Event, warnings: list[str]) -> None:
    run.commands.record(command, run.progress.step, warnings)
    run.hooks.log(f"step {run.progress.step:,}: {command.label}")
