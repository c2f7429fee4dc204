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

from rlboard.rundir.atomic import sync, write_json
from rlboard.rundir.layout import COMMANDS, EVENTS
from rlboard.rundir.status import now
from rlboard.spec.changes import ParamChange, params_after
from rlboard.spec.run import RunConfig
from rlboard.usercode.record import Code

Kind = Literal["pause", "resume", "cancel", "checkpoint", "evaluate", "params", "extend", "recover", "copy"]


@dataclass(frozen=True, slots=True)
class Event:
    """A command, a start after an interruption (`recover`), or taking over from a donor (`copy`)."""

    kind: Kind
    at: str
    command: int | None = None
    """Commands are numbered from 1, and are carried out in that order."""
    step: int | None = None
    """Where it took effect, if it has."""
    params: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None
    """The length that the run was extended to."""
    cause: str | None = None
    """What interrupted the run; for `resume`, what it had failed of."""
    warnings: list[str] = field(default_factory=list)
    code: Code | None = None
    """The code that the run goes on with, in place of the copy that it had."""

    @property
    def label(self) -> str:
        if self.kind == "params":
            return ", ".join(f"{name}={value}" for name, value in self.params.items())
        action = f"extend to {self.steps:,}" if self.steps else self.kind
        return f"{action} with the current code" if self.code else action


def _read(path: Path) -> list[Event]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[Event])
    except (FileNotFoundError, NotADirectoryError):
        return []


def read_events(folder: Path) -> list[Event]:
    """Raises `msgspec.MsgspecError` for a damaged file, as does `read_history`."""
    return _read(folder / EVENTS)


def write_events(folder: Path, events: list[Event]) -> None:
    write_json(folder / EVENTS, events)


def read_history(folder: Path) -> list[Event]:
    """What has happened, and then the commands that are waiting."""
    events = read_events(folder)
    done = max((each.command or 0 for each in events), default=0)
    return events + [each for each in _read(folder / COMMANDS) if (each.command or 0) > done]


def read_commands(folder: Path) -> list[Event]:
    """Those that were carried out are known even if their file is damaged or no longer has them."""
    commands: list[Event] = []
    for name in (COMMANDS, EVENTS):
        last = max((each.command or 0 for each in commands), default=0)
        with suppress(msgspec.MsgspecError):
            commands += [each for each in _read(folder / name) if (each.command or 0) > last]
    return commands


def add_command(folder: Path, kind: Kind, **details: Any) -> None:
    commands = read_commands(folder)
    number = max((each.command or 0 for each in commands), default=0) + 1
    write_json(folder / COMMANDS, [*commands, Event(kind, now(), number, **details)])
    sync(folder)


def withdraw_extension(folder: Path) -> bool:
    """Takes back an extension that no worker has begun, with all that came after it, if there is one."""
    with suppress(msgspec.MsgspecError):
        for waiting in read_history(folder):
            if waiting.kind == "extend" and waiting.step is None:
                commands = read_commands(folder)
                write_json(folder / COMMANDS, commands[: commands.index(waiting)])
                return True
    return False


def latest_code(folder: Path, submitted: Code) -> Code:
    """What the run trains on. Only a run at rest is given other code, so that counts from the next start."""
    return next((each.code for each in reversed(read_commands(folder)) if each.code), submitted)


def present_config(
    config: RunConfig, commands: list[Event], scheduled: Iterable[ParamChange] = ()
) -> RunConfig:
    """The submitted configuration, with the `params` and `steps` that these changes have given the run."""
    steps = next((command.steps for command in reversed(commands) if command.steps), config.steps)
    params = params_after(config.params, [*commands, *scheduled])
    return config.model_copy(update={"params": params, "steps": steps})
