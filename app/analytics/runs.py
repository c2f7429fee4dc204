"""A run as the API shows it."""

import math
from dataclasses import dataclass
from typing import Any

from rlboard.naming.conventions import Unit
from rlboard.rundir.commands import Event
from rlboard.rundir.status import State
from rlboard.usercode.record import Code


@dataclass(frozen=True, slots=True)
class Weights:
    """A run's best checkpoint."""

    step: int
    eval_return: float | None
    validation_return: float | None
    test_return: float | None
    cut_return: float | None = None
    """Its evaluation's return as far as that was played, where an episode did not end."""


@dataclass(frozen=True, slots=True)
class Generalisation:
    """The best weights' mean return on the training environment and on the held-out one."""

    train: float
    test: float
    gap: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: str
    name: str
    env: str | None
    algorithm: str | None
    model: str | None
    seed: int | str | None
    params: dict[str, Any]
    env_kwargs: dict[str, Any]
    evaluation: dict[str, Any]
    details: dict[str, Any]
    tags: list[str]
    notes: str = ""
    group: str
    earlier_groups: list[str]
    """If it has been extended: the groups in which it counts up to each earlier end."""
    code: Code
    versions: dict[str, str]
    confirms: str | None
    sweep: str | None
    member: int | None
    """Its position in the sweep's runs."""
    search: dict[str, Any] | None
    """Only for a member of a population."""
    schedule: list[dict[str, Any]]
    state: State
    step: int
    steps: int | None
    metric: str | None
    scores: dict[str, float | None]
    oracle_return: float | None
    pct_oracle: float | None
    """Both go with the final score."""
    solved_step: int | None
    keys: list[str]
    aliases: dict[str, str]
    step_key: str | None
    step_unit: Unit
    """What its steps count: steps of the environment, or only frames, episodes or iterations."""
    best: Weights | None
    generalisation: Generalisation | None
    events: list[Event]
    changes: list[str]
    source: str
    path: str
    created_at: str | None
    started_at: str | None
    finished_at: str | None
    pid: int | None
    device: str | None
    backend: str | None
    node: str | None
    error: str | None
    traceback: str | None
    warnings: list[str]


def expected_return(run: Run) -> float:
    """What is best known of its best weights' return, apart from the test, on which nothing is chosen."""
    known = [run.best.validation_return, run.best.eval_return, run.best.cut_return] if run.best else []
    return next((each for each in (*known, run.scores["final"]) if each is not None), -math.inf)


def standing_in_population(run: Run) -> tuple[object, ...]:
    """The highest is its population's winner. With evaluation off, it is found by `train_return`."""
    has_ended_well = run.state != "failed", run.state != "cancelled"
    final = run.scores["final"]
    return *has_ended_well, expected_return(run), -math.inf if final is None else final, -(run.member or 0)
