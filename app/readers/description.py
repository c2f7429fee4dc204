"""What is known about a run apart from its metrics, and what can be done with it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from rlboard.credentials import hide_in_text
from rlboard.rundir.checkpoints import Checkpoint
from rlboard.rundir.commands import Event
from rlboard.rundir.credentials import run_credentials
from rlboard.rundir.evaluations import Yardstick
from rlboard.rundir.status import State
from rlboard.usercode.record import Code

SCRIPT = "script"
"""The source of a run of a declared script."""


class Abilities(NamedTuple):
    """What rlboard can do with a run, which depends on the program that wrote its folder."""

    train: bool = False
    """Its spec is complete, so rlboard can pause, resume, extend, repeat and confirm it."""
    queue: bool = False
    """rlboard's workers carry it out, so it can be resumed and cancelled. All but a script can be paused."""
    repeat: bool = False
    """It can be submitted again, with changes or on fresh seeds."""
    make_env: bool = False
    """rlboard made its environment, and so knows that one's code and its test episodes."""
    play: bool = False
    """Its weights load as a `Policy`, for videos and evaluation."""
    name_its_code: bool = False
    """The run records the version of the user's code that it ran."""
    explain_metrics: bool = False
    """The run logs the metrics of rlboard's trainer, under the same names."""
    list_checkpoints: bool = False
    """Its folder has rlboard's files, among them an index of its checkpoints."""
    choose_columns: bool = True
    """The user may say which key is its step, its seed and so on."""
    choose_return: bool = True


_BY_SOURCE = {
    "rlboard": Abilities(
        train=True,
        queue=True,
        repeat=True,
        make_env=True,
        play=True,
        name_its_code=True,
        explain_metrics=True,
        list_checkpoints=True,
        choose_columns=False,
        choose_return=False,
    ),
    "baseline": Abilities(
        queue=True,
        make_env=True,
        name_its_code=True,
        explain_metrics=True,
        list_checkpoints=True,
        choose_columns=False,
        choose_return=False,
    ),
    SCRIPT: Abilities(
        queue=True,
        repeat=True,
        name_its_code=True,
        list_checkpoints=True,
        choose_columns=False,
        choose_return=False,
    ),
    "start_run": Abilities(list_checkpoints=True, choose_columns=False),
}
_DEFAULT_ABILITIES = Abilities()


def abilities_of(source: str) -> Abilities:
    return _BY_SOURCE.get(source, _DEFAULT_ABILITIES)


class PreExtension(msgspec.Struct, frozen=True, gc=False):
    """An extended run as it was when it finished, before one of its extensions."""

    until: int | None
    """Its last step at that time, or None while the extension has not begun."""
    steps: int | None
    params: dict[str, Any]
    changes: list[str]
    code: Code
    earlier_code: list[tuple[str | None, int | None]]
    best: Checkpoint | None


ScoreState = Literal[State, "outdated"]


@dataclass(frozen=True, slots=True)
class NamedScore:
    """A run's part in an evaluation: what its best weights scored on another task, or why they have not."""

    name: str
    state: ScoreState
    """`outdated` means that it was of weights which are no longer the run's best."""
    scores: dict[str, float]
    """`NAME/return`, and `NAME/success_rate` and `NAME/info/KEY` where the environment gives them."""
    task: Yardstick
    step: int
    sha256: str
    """The checksum of the weights, which were saved at `step`."""
    created_at: str
    folder: str
    """The name of its folder within the run's."""
    error: str | None
    traceback: str | None
    warnings: list[str]

    @property
    def is_pending(self) -> bool:
        return self.state in ("queued", "running")


class Description(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """All that a folder says about its run, apart from the points."""

    source: str
    """The program or format that the run came from, such as "rlboard", "sb3" or "csv"."""
    name: str
    is_named: bool = False
    """Whether the user chose the name, and neither rlboard nor a tracker made it up."""
    baseline: bool = False
    state: State = "unknown"
    env: str | None = None
    algorithm: str | None = None
    model: str | None = None
    seed: int | str | None = None
    steps: int | None = None
    params: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    wrappers: list[dict[str, Any]] = []
    evaluation: dict[str, Any] = {}
    info: dict[str, str] = {}
    stop: dict[str, Any] | None = None
    stop_reason: str | None = None
    first_stop_reason: str | None = None
    """The rule that ended it early, even if it has since been extended."""
    parent: str | None = None
    initial_weights: dict[str, Any] | None = None
    logged_as: dict[str, str] = {}
    """For a script's run, the key in its own logs that each canonical metric is a copy of."""
    details: dict[str, Any] = {}
    """The settings that are ids, times or paths, and so are no part of what was trained."""
    confirms: str | None = None
    """The group that it repeats on a fresh seed."""
    edits: dict[str, Any] = {}
    """The name, tags and notes that were given after submission, as its folder has them."""
    confirms_sweep: str | None = None
    """The sweep whose result it confirms: "" for none, and None if its folder does not say."""
    code: Code = Code()
    earlier_code: list[tuple[str | None, int | None]] = []
    """The earlier versions of the environment's code, each with the step at which the run left it."""
    versions: dict[str, str] = {}
    """The versions of the packages that were installed at submission."""
    parts: list[PreExtension] = []
    sweep: str | None = None
    member: int | None = None
    study: str | None = None
    search: dict[str, Any] | None = None
    """The search method and its settings, for a member of a population."""
    schedule: list[dict[str, Any]] = []
    project: str | None = None
    tags: list[str] = []
    created_at: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    pid: int | None = None
    compiling: bool = False
    compile_seconds: float = 0.0
    device: str | None = None
    backend: str | None = None
    env_backend: str | None = None
    why_no_twin: str | None = None
    node: str | None = None
    solved_step: int | None = None
    error: str | None = None
    traceback: str | None = None
    best: Checkpoint | None = None
    evaluations: list[NamedScore] = []
    events: list[Event] = []
    changes: list[str] = []
    """How its parameters, steps and code used to differ from the present ones."""
    warnings: list[str] = []
    provisional: bool = False
    """Whether the description may go stale while no file changes, as when a process dies."""
    family: str | None = None
    """A name that only its fellow seeds share, such as its path without the seed."""
    alone: bool = False
    """Whether too little is known to call it a seed of any other run."""
    experiment: str | None = None
    """The project or experiment of a tracker. Runs of different ones are not seeds of one another."""
    place: str | None = None
    """The folder of the experiment that it seems to belong to, if its environment is unknown."""
    frame_skip: int | None = None
    """The frames in one step, if the settings give it. Monitor files count Atari's frames."""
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
        """Hide credentials in its errors, warnings and events.

        Its settings lost theirs when they were read.
        """
        if not (self.error or self.traceback or self.warnings or self.events):
            return
        hide = partial(hide_in_text, known=run_credentials(folder))
        self.error, self.traceback = (text and hide(text) for text in (self.error, self.traceback))
        self.warnings = list(map(hide, self.warnings))
        self.events = [
            replace(event, cause=event.cause and hide(event.cause), warnings=list(map(hide, event.warnings)))
            for event in self.events
        ]
