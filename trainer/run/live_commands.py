"""The worker's side of a run's commands: which are waiting, and the record of what was done."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from rlboard.rundir.commands import Event, read_commands, read_events, write_events
from rlboard.rundir.layout import COMMANDS
from rlboard.rundir.status import now
from rlboard.usercode.record import Code


class LiveCommands:
    def __init__(self, folder: Path, fence: Callable[[], None]) -> None:
        self._folder, self._fence = folder, fence
        self._stamp: object = None
        self._commands = read_commands(folder)
        self._events: list[Event] = []
        with suppress(msgspec.MsgspecError):
            self._events = read_events(folder)
        self.done = 0
        """The number of the last command that was carried out."""

    def go_back(self, step: int, done: int | None) -> None:
        """To a checkpoint. Commands that came after it are waiting again."""
        before = (each.command or 0 for each in self._events if (each.step or 0) <= step)
        self.done = max(before, default=0) if done is None else done
        self._events = [each for each in self._events if (each.command or 0) <= self.done]

    def carried_out(self) -> list[Event]:
        return [each for each in self._commands if (each.command or 0) <= self.done]

    def waiting(self) -> list[Event]:
        with suppress(FileNotFoundError):
            facts = (self._folder / COMMANDS).stat()
            if (stamp := (facts.st_ino, facts.st_mtime_ns, facts.st_size)) != self._stamp:
                self._stamp, self._commands = stamp, read_commands(self._folder)
        return [each for each in self._commands if (each.command or 0) > self.done]

    def code(self, submitted: Code) -> Code:
        """The code that the run has trained on until now."""
        return next((each.code for each in reversed(self._events) if each.code), submitted)

    def is_cancelled(self) -> bool:
        return any(each.kind == "cancel" for each in self._commands[-1:])

    def record(self, event: Event, step: int, warnings: list[str]) -> None:
        self._fence()
        write_events(self._folder, events := [*self._events, replace(event, step=step, warnings=warnings)])
        self._events, self.done = events, event.command or self.done

    def record_recovery(self, step: int, cause: str | None, warnings: list[str]) -> None:
        self.record(Event("recover", now(), cause=cause), step, warnings)
