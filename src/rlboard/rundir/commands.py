"""What was asked of a run, in `commands.json`, and what came of it, in `events.json`.

The service writes the first, while it holds the queue's lock, and the worker writes the second. With both in
the run's folder, a copy of it says how it was trained, and can be resumed, without the database.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from rlboard.rundir.atomic import read_json, sync, write_json
from rlboard.rundir.layout import COMMANDS, EVENTS
from rlboard.rundir.status import now
from rlboard.spec.changes import ParamChange, params_after
from rlboard.spec.run import RunConfig
from rlboard.usercode.record import Code

Kind = Literal["pause", "resume", "cancel", "checkpoint", "evaluate", "params", "extend", "recover", "copy"]


@dataclass(frozen=True, slots=True)
class Event:
    """An entry in a run's history: a command, a restart (`recover`), or a PBT exploit step (`copy`)."""

    kind: Kind
    at: str
    command: int | None = None
    """Commands are numbered from 1, and are carried out in that order."""
    step: int | None = None
    """The step at which it took effect. None while it is waiting."""
    params: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    """The length that the run was extended to."""
    cause: str | None = None
    """What interrupted the run or, for `resume`, the error that it had failed with."""
    warnings: list[str] = field(default_factory=list)
    code: Code | None = None
    """The code that the run goes on with, in place of the copy that it had."""

    @property
    def label(self) -> str:
        """A few words that describe it, for charts and tables."""
        if self.kind == "params":
            return ", ".join(f"{name}={value}" for name, value in self.params.items())
        action = f"extend to {self.steps:,}" if self.steps else self.kind
        return f"{action} with the current code" if self.code else action


def _read(path: Path) -> list[Event]:
    return read_json(path, list[Event]) or []


def _last_command_number(events: list[Event]) -> int:
    return max((event.command or 0 for event in events), default=0)


def read_events(folder: Path) -> list[Event]:
    """Read what has happened to the run. A damaged file raises `msgspec.MsgspecError`."""
    return _read(folder / EVENTS)


def write_events(folder: Path, events: list[Event]) -> None:
    write_json(folder / EVENTS, events)


def read_history(folder: Path) -> list[Event]:
    """Read the events, and then the commands that are waiting. A damaged file raises as in `read_events`."""
    events = read_events(folder)
    done = _last_command_number(events)
    return events + [event for event in _read(folder / COMMANDS) if (event.command or 0) > done]


def read_commands(folder: Path) -> list[Event]:
    """Read all commands. If their file is damaged or short, those carried out come from the events."""
    commands: list[Event] = []
    for name in (COMMANDS, EVENTS):
        last = _last_command_number(commands)
        with suppress(msgspec.MsgspecError):
            commands += [event for event in _read(folder / name) if (event.command or 0) > last]
    return commands


def add_command(folder: Path, kind: Kind, **details: Any) -> None:
    """Append a command for the run's worker. The caller holds the queue's lock."""
    commands = read_commands(folder)
    number = _last_command_number(commands) + 1
    write_json(folder / COMMANDS, [*commands, Event(kind, now(), number, **details)])
    sync(folder)


def withdraw_extension(folder: Path) -> bool:
    """Remove an extension that no worker has begun, and all later commands. Return whether there was one."""
    with suppress(msgspec.MsgspecError):
        for waiting in read_history(folder):
            if waiting.kind == "extend" and waiting.step is None:
                commands = read_commands(folder)
                write_json(folder / COMMANDS, commands[: commands.index(waiting)])
                return True
    return False


def first_extension(folder: Path) -> Event | None:
    """The run's first extension, if it has had one. Its `step` is None until a worker has begun it."""
    with suppress(msgspec.MsgspecError):
        return next((event for event in read_history(folder) if event.kind == "extend"), None)
    return None


def latest_code(folder: Path, submitted: Code) -> Code:
    """The user's code that the run trains on: that of the last command that gave any, or `submitted`.

    Only a run that is not training can be given other code, so a change counts from the next start.
    """
    return next((event.code for event in reversed(read_commands(folder)) if event.code), submitted)


def present_config(
    config: RunConfig, commands: list[Event], scheduled: Iterable[ParamChange] = ()
) -> RunConfig:
    """The submitted configuration, with the `params` and `steps` that these changes have given the run."""
    steps = next((command.steps for command in reversed(commands) if command.steps), config.steps)
    params = params_after(config.params, [*commands, *scheduled])
    return config.model_copy(update={"params": params, "steps": steps})
