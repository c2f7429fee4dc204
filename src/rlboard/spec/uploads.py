"""What a sender may say about a run. No field can name code, a file, a process or a job."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rlboard.spec.run import Project
from rlboard.spec.validation import Checked

MOST_CHECKPOINTS = 4
"""The latest and the three best, as `save_checkpoint` keeps them."""
SHA256 = r"^[0-9a-f]{64}$"

_Whole = Annotated[int, Field(ge=-(2**53), le=2**53)]
_Time = Annotated[str, Field(max_length=40)]


class LoggedConfig(Checked):
    """The `config.json` that `start_run` writes."""

    format_version: Literal[1] = 1
    source: Literal["start_run"] = "start_run"
    name: Any = None
    env: Any = None
    algorithm: Any = None
    model: Any = None
    seed: _Whole | None = None
    steps: _Whole | None = None
    params: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    tags: list[Any] = []
    project: Project = None
    created_at: _Time | None = None
    versions: dict[str, str] = {}


class LoggedStatus(Checked):
    """How a logged run stands."""

    state: Literal["running", "finished", "failed", "cancelled"]
    started_at: _Time | None = None
    finished_at: _Time | None = None
    error: str | None = None
    traceback: str | None = None
    warnings: Annotated[list[str], Field(max_length=100)] = []


class Upload(Checked):
    """A run that is logged on another machine."""

    config: LoggedConfig
    status: LoggedStatus | None = None
    """Null leaves the status as it is. A new run is `running`."""
    part: Annotated[int, Field(ge=0, le=2**53)] = 0
    """How often the run was continued after it had ended. A request from an earlier part changes nothing."""
    again: bool = False
    """Whether to make the run anew if it was deleted."""


class LoggedCheckpoint(Checked):
    """One weights file."""

    step: _Whole
    size: Annotated[int, Field(ge=1, le=2**53)]
    sha256: Annotated[str, Field(pattern=SHA256)]
    eval_return: Annotated[float, Field(allow_inf_nan=False)] | None = None


class LoggedCheckpoints(Checked):
    """All the checkpoints that a run keeps, and the steps of the best and the latest."""

    best: _Whole | None = None
    latest: _Whole | None = None
    checkpoints: Annotated[list[LoggedCheckpoint], Field(max_length=MOST_CHECKPOINTS)] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        steps: set[int | None] = {saved.step for saved in self.checkpoints}
        if not len(self.checkpoints) == len(steps) == len({saved.sha256 for saved in self.checkpoints}):
            raise ValueError("each checkpoint should have a step and a sha256 of its own")
        if not {self.best, self.latest} <= (steps or {None}):
            raise ValueError("best and latest should be steps of the checkpoints")
        return self
