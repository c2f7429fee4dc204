"""Moving runs, sweeps, studies and watched folders to another project, or out of theirs.

The runs of a sweep or a study are ranked against one another, so they are only ever moved together.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable

from rlboard.app.db import folder_projects
from rlboard.app.db.changes import Change
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.tables import watched_path
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.spec.validation import quote

Experiment = tuple[str, str]
"""`sweep` or `study`, and its id."""


def _experiment_of(snapshot: Snapshot, run: Run) -> Experiment | None:
    """The sweep or the study that a run moves with. Whatever confirms a sweep goes with that sweep."""
    if sweep := run.sweep or snapshot.member(run).confirms_sweep:
        return "sweep", sweep
    return ("study", run.study) if run.study else None


class Move:
    """A move of runs to one project. Choose them with `add`, and then call `save` and `show`."""

    def __init__(self, workspace: Workspace, project: str | None) -> None:
        self._workspace, self._project = workspace, project
        self._snapshot = workspace.index.snapshot()
        self._runs_of: dict[Experiment, set[str]] = defaultdict(set)
        for run in self._snapshot.runs.values():
            if experiment := _experiment_of(self._snapshot, run):
                self._runs_of[experiment].add(run.id)
        self.runs: set[str] = set()
        self._experiments: set[Experiment] = set()

    def add(self, run_id: str, whole: bool = False, along_with: Collection[str] = ()) -> None:
        """Add a run. One of a sweep or a study needs `whole`, or else all the others `along_with` it."""
        run = self._snapshot.run(run_id)
        experiment = _experiment_of(self._snapshot, run)
        if experiment is None:
            self.runs.add(run_id)
        elif whole or self._runs_of[experiment] <= {run_id, *along_with}:
            self.add_whole(experiment)
        elif run.project != self._project:
            kind, name = experiment
            raise WrongState(f"project: the runs of the {kind} {name} stay together; move the whole {kind}")

    def add_whole(self, experiment: Experiment) -> None:
        if experiment not in self._experiments:
            self._experiments.add(experiment)
            self.runs |= self._runs_of[experiment]

    def save(self, change: Change) -> None:
        # An empty name stands for no project, where None would mean that the run was never moved.
        self._workspace.annotate(change, {run_id: {"project": self._project or ""} for run_id in self.runs})

    def show(self) -> None:
        """Put the move into the index, once it has been committed."""
        self._workspace.show_annotations(self.runs)

    def commit(self) -> None:
        with self._workspace.changing() as change:
            self.save(change)
        self.show()


def move_experiment(workspace: Workspace, run_ids: Iterable[str], project: str | None) -> None:
    """Move the sweep or the study that these are the runs of, with whatever confirms it."""
    move, known = Move(workspace, project), workspace.index.snapshot().runs
    for run_id in filter(known.__contains__, run_ids):
        move.add(run_id, whole=True)
    if not move.runs:
        raise WrongState("project: all of its runs have been deleted, so there is nothing to move")
    move.commit()


def move_folder(workspace: Workspace, path: str, project: str | None) -> str:
    """Put the runs under a watched path in a project, also those yet to come. Returns the normalised path."""
    normal = os.path.normpath(path)
    if project or normal not in workspace.folder_projects:
        normal, root = watched_path(workspace.index, path)
        if root == workspace.index.finder.own:
            raise InvalidInput("path", "is in the data folder, whose runs are moved by their ids")
        if not os.path.exists(normal):
            raise NotFound(f"path: there is no {quote(path)}")
    with workspace.database.begin() as connection:
        folder_projects.save(connection, normal, project)
    workspace.load_edits()
    return normal
