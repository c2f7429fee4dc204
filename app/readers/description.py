"""What is known about a run apart from its metrics, and what can be done with it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rlboard.credentials import hide_in_text
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.commands import Event
from rlboard.rundir.credentials import run_credentials
from rlboard.rundir.status import State
from rlboard.usercode.record import Code


class Abilities(NamedTuple):
    train: bool = False
    """Its spec is whole, so that rlboard can pause, resume, extend, repeat and confirm it."""
    play: bool = False
    """Its weights load as a `Policy`, for videos and evaluation."""
    name_its_code: bool = False
    """It records the version of the user's code that it ran."""
    explain_metrics: bool = False
    """It logs what rlboard's trainer does, under the same names."""
    list_checkpoints: bool = False
    """Its folder has rlboard's files, among them an index of its checkpoints."""
    choose_columns: bool = True
    """The user may say which key is its step, its seed and so on."""
    choose_return: bool = True


_BY_SOURCE = {
    "rlboard": Abilities(
        train=True,
        play=True,
        name_its_code=True,
        explain_metrics=True,
        list_checkpoints=True,
        choose_columns=False,
        choose_return=False,
    ),
    "start_run": Abilities(list_checkpoints=True, choose_columns=False),
}
_DEFAULT_ABILITIES = Abilities()


def abilities_of(source: str) -> Abilities:
    return _BY_SOURCE.get(source, _DEFAULT_ABILITIES)


class Part(msgspec.Struct, frozen=True, gc=False):
    """A run as it was when it first finished, or finished again, before it was extended."""

    until: int | None
    """Its last step then. None while the extension has not begun."""
    steps: int | None
    params: dict[str, Any]
    changes: list[str]
    code: Code
    earlier_code: list[tuple[str | None, int | None]]
    best: Checkpoint | None


class Description(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """All that a folder says about its run, apart from the points."""

    source: str
    name: str
    is_named: bool = False
    """Its configuration has that name, and rlboard did not make it up."""
    state: State = "unknown"
    env: str | None = None
    algorithm: str | None = None
    model: str | None = None
    seed: int | str | None = None
    steps: int | None = None
    params: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    evaluation: dict[str, Any] = {}
    details: dict[str, Any] = {}
    """Keys of its configuration file that are ids, times or paths, and so no part of what was trained."""
    confirms: str | None = None
    """The group that it repeats on a fresh seed."""
    edits: dict[str, Any] = {}
    """The name, tags and notes that were given after submission, as its folder has them."""
    confirms_sweep: str | None = None
    """The sweep that it does so for, "" for none, or None if it does not say."""
    code: Code = Code()
    earlier_code: list[tuple[str | None, int | None]] = []
    """Each version of the environment's code that it has left, and at what step, once that has happened."""
    versions: dict[str, str] = {}
    """Of the packages that were installed at submission."""
    parts: list[Part] = []
    sweep: str | None = None
    member: int | None = None
    search: dict[str, Any] | None = None
    """For a member of a population: the method and its settings."""
    schedule: list[dict[str, Any]] = []
    tags: list[str] = []
    created_at: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    pid: int | None = None
    device: str | None = None
    backend: str | None = None
    node: str | None = None
    solved_step: int | None = None
    error: str | None = None
    traceback: str | None = None
    best: Checkpoint | None = None
    events: list[Event] = []
    changes: list[str] = []
    """How it has differed from its present `params` and `steps`."""
    warnings: list[str] = []
    provisional: bool = False
    """It may stop being true while no file changes, as when a process dies."""
    family: str | None = None
    """Its path without the seed, where only that says which runs are its fellow seeds."""
    alone: bool = False
    """Too little is known to say that it is a seed of any other run."""
    experiment: str | None = None
    """The project or experiment of a tracker. Runs of different ones are not seeds of one another."""
    place: str | None = None
    """For a run with no known environment: the folder of the experiment that it seems to be part of."""
    frame_skip: int | None = None
    """For monitor files that count Atari's frames: how many make a step, where the settings say."""
    trained_steps: int | None = None
    """The steps that its saved model had taken."""

    @property
    def can(self) -> Abilities:
        return abilities_of(self.source)

    @property
    def own_format(self) -> bool:
        """Whether rlboard wrote its folder."""
        return self.can.list_checkpoints

    def hide_credentials(self, folder: Path) -> None:
        """In its texts. Its settings have lost theirs as they were read."""
        if not (self.error or self.traceback or self.warnings or self.events):
            return
        hide = partial(hide_in_text, known=run_credentials(folder))
        self.error, self.traceback = (text and hide(text) for text in (self.error, self.traceback))
        self.warnings = list(map(hide, self.warnings))
        self.events = [
            replace(event, cause=event.cause and hide(event.cause), warnings=list(map(hide, event.warnings)))
            for event in self.events
        ]
