"""The list of projects. A project exists as long as a run is in it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rlboard.app.index.runs import Run


@dataclass(frozen=True)
class ProjectInfo:
    """A project, and how much is in it."""

    name: str
    runs: int
    """All of its runs, baselines included."""
    running: int
    queued: int
    sweeps: int
    studies: int
    envs: list[str]
    last_created_at: str | None
    """When its newest run was created."""


@dataclass(frozen=True)
class ProjectList:
    """The projects by name, and the number of runs that are in none."""

    projects: list[ProjectInfo]
    runs_without_project: int


def _describe(name: str, runs: list[Run]) -> ProjectInfo:
    return ProjectInfo(
        name=name,
        runs=len(runs),
        running=sum(run.state == "running" for run in runs),
        queued=sum(run.state == "queued" for run in runs),
        sweeps=len({run.sweep for run in runs if run.sweep}),
        studies=len({run.study for run in runs if run.study}),
        envs=sorted({run.env for run in runs if run.env}),
        last_created_at=max((run.created_at for run in runs if run.created_at), default=None),
    )


def list_projects(runs: Iterable[Run]) -> ProjectList:
    by_project: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_project[run.project or ""].append(run)
    without = len(by_project.pop("", ()))
    names = sorted(by_project, key=lambda name: (name.casefold(), name))
    return ProjectList([_describe(name, by_project[name]) for name in names], without)
