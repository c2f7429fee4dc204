"""Moving runs, sweeps, studies and watched folders to another project, or out of theirs.

The runs of a sweep or a study are ranked against one another, so they are only ever moved together.
"""

import os
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress

import msgspec

from rlboard.app.db import folder_projects
from rlboard.app.db.changes import Change
from rlboard.app.db.queueing import write_records
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.folders.tables import watched_path
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.experiments import ExperimentRecord, read_record
from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.closing_study import closing_study_id
from rlboard.spec.validation import quote
from rlboard.study.record import StudyRecord

Experiment = tuple[str, str]
"""`sweep` or `study`, and its id."""
_RECORDS: dict[str, type[ExperimentRecord]] = {"sweep": SweepRecord, "study": StudyRecord}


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

    def add(self, run_id: str, whole: bool = False, along_with: Set[str] = frozenset()) -> None:
        """Add a run. One of a sweep or a study needs `whole`, or all of its runs in `along_with`."""
        run = self._snapshot.run(run_id)
        experiment = _experiment_of(self._snapshot, run)
        if experiment is None:
            self.runs.add(run_id)
        elif whole or self._runs_of[experiment] <= (along_with or {run_id}):
            self.add_whole(experiment)
        elif run.project != self._project:
            kind, name = experiment
            raise WrongState(f"project: the runs of the {kind} {name} stay together; move the whole {kind}")

    def add_whole(self, experiment: Experiment) -> None:
        if experiment not in self._experiments:
            self._experiments.add(experiment)
            self.runs |= self._runs_of[experiment]

    def _save_in_record(self, change: Change, experiment: Experiment) -> None:
        """Note the move in an experiment's record, so that the runs that it adds later follow."""
        (noun, name), data = experiment, self._workspace.data
        # The runs of a sweep that was copied here without its file can still be moved.
        with suppress(NotFound, WrongState):
            record = read_record(data, _RECORDS[noun], name)
            write_records(data, change, [msgspec.structs.replace(record, moved_to=self._project or "")])
            # It may have added some since the snapshot was taken.
            for run_id in set(record.runs) - self.runs:
                with suppress(NotFound):
                    self.runs.add(self._workspace.current_run(run_id).id)

    def save(self, change: Change) -> None:
        runs = [self._snapshot.runs[run_id] for run_id in self.runs]
        studies = {run.study for run in runs if run.study}
        # The study that ends a sweep may have no run yet.
        studies |= {closing_study_id(name) for noun, name in self._experiments if noun == "sweep"}
        for experiment in self._experiments | {("study", study) for study in studies}:
            self._save_in_record(change, experiment)
        # An empty name stands for no project, where None would mean that the run was never moved.
        self._workspace.annotate(change, {run_id: {"project": self._project or ""} for run_id in self.runs})

    def show(self) -> None:
        """Put the move into the index, once it has been committed."""
        self._workspace.show_annotations(self.runs)

    def commit(self) -> None:
        with self._workspace.changing() as change:
            self.save(change)
        self.show()


def move_experiment(workspace: Workspace, experiment: Experiment, project: str | None) -> None:
    """Move a sweep with whatever confirms it, or a study. One that confirms a sweep moves only with that."""
    move, (noun, name) = Move(workspace, project), experiment
    if noun == "study":
        own = {run.id for run in workspace.index.runs() if run.study == name}
        for run_id in own:
            move.add(run_id, along_with=own)
    move.add_whole(experiment)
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
