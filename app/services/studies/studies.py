"""Submitting, reading, controlling and deleting studies. `study_views.py` builds their records."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from rlboard.app.db.submissions import Submission
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.experiments import ExperimentService
from rlboard.app.services.runs.moving import move_experiment
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.study_costs import StudyCost, cost_of
from rlboard.app.services.studies.study_lineups import resolve_study
from rlboard.app.services.studies.study_views import Study, StudySummary, describe_study, summarise_study
from rlboard.app.services.workspace import Workspace
from rlboard.errors import WrongState
from rlboard.projects import is_in_project
from rlboard.queries import RunQuery
from rlboard.rundir.atomic import refresh_folder
from rlboard.rundir.experiments import record_ids
from rlboard.rundir.status import now
from rlboard.spec.study import SeedPlan, StudySpec
from rlboard.study.advance import STUDY
from rlboard.study.planning import Lineup, new_study, unused_seeds
from rlboard.study.record import StudyRecord, new_study_id

T = TypeVar("T")

_MOST_TRIES = 20
_picking_seeds = threading.Lock()


class Overtaken(Exception):
    """Another request has started or moved a study since this one read them."""


def until_not_overtaken(attempt: Callable[[], T]) -> T:
    """Try again while other servers come between. This server's own requests take turns."""
    with _picking_seeds:
        for _ in range(_MOST_TRIES):
            with suppress(Overtaken):
                return attempt()
    raise WrongState("state: other requests keep starting studies; try again")


def _with_next_look(record: StudyRecord) -> StudyRecord:
    if record.looks_allowed is None:
        raise WrongState("state: the study takes its looks by itself; only a manual one waits to be told")
    if record.cancelled or all(contest.has_ended for contest in record.contests):
        why = "was cancelled" if record.cancelled else "has its verdict"
        raise WrongState(f"state: the study {why}, so there is no next look; start another study")
    if record.paused:
        raise WrongState(f"state: the study {record.id} is paused; resume it first")
    if record.looks_allowed == len(record.manual_schedule):
        raise WrongState(f"state: the study {record.id} is training the seeds of its last look")
    return msgspec.structs.replace(record, looks_allowed=record.looks_allowed + 1, is_open=True)


class StudyService:
    """The studies of a workspace, whose index must have been scanned. A spec may also be its plain fields."""

    def __init__(self, workspace: Workspace, runs: RunService) -> None:
        self._workspace, self._runs = workspace, runs
        self.experiments = ExperimentService(workspace, runs, STUDY)

    def cost(self, spec: StudySpec | Any) -> StudyCost:
        """Check a spec as `submit` does, and say what it may cost."""
        study = resolve_study(self._workspace, spec)
        return cost_of(self._workspace.index.snapshot(), study)

    def used_seeds(self, env: str) -> set[object]:
        """The seeds of an environment's runs, and those that its studies have trained or may yet train."""
        used: set[object] = {run.seed for run in self._workspace.index.runs() if run.env == env}
        for record in self.experiments.records():
            for contest in (contest for contest in record.contests if contest.env == env):
                is_over = contest.has_ended or record.cancelled
                reached = max(len(variant.positions) for variant in contest.variants)
                used.update(contest.seeds[:reached] if is_over else contest.seeds)
        return used

    def submit(
        self, spec: StudySpec | Any, idempotency_key: str | None = None, sweep: str | None = None
    ) -> Study:
        """Fix the study's configs and seeds, and queue its first batch. `sweep` is the one that it tests."""
        study = resolve_study(self._workspace, spec, sweep)
        fields = study.spec.model_dump(mode="json", exclude_unset=True)
        submission = Submission(idempotency_key, ["study", fields, sweep])
        start = partial(
            self.start, study.name, study.lineups, study.spec.seeds, fields, submission, sweep=sweep
        )
        return self.get(until_not_overtaken(lambda: start(known=self.ids())))

    def ids(self) -> set[str]:
        refresh_folder(self._workspace.data.studies)
        return set(record_ids(self._workspace.data, StudyRecord))

    def start(
        self,
        name: str,
        lineups: Sequence[Lineup],
        seeds: SeedPlan,
        spec: dict[str, Any],
        submission: Submission,
        known: set[str],
        sweep: str | None = None,
        seeds_at_a_time: int | None = None,
    ) -> str:
        """Give the lineups unused seeds, queue the first batch, and return the study's id.

        Raises `Overtaken` if there is by then a study that is not among the `known`, on any server.
        """

        def check() -> None:
            if self.ids() - known:
                raise Overtaken

        seeded = [
            dataclasses.replace(one, seeds=unused_seeds(self.used_seeds(one.env), seeds.max))
            for one in lineups
        ]
        is_manual = bool(spec.get("manual"))
        record, templates = new_study(
            new_study_id(name), name, now(), seeded, seeds, manual=is_manual, sweep=sweep, spec=spec
        )
        record.seeds_at_a_time = seeds_at_a_time
        return self.experiments.submit(record, templates, submission.request, submission.key, check)

    def told_to_go_on(self, record: StudyRecord) -> StudyRecord:
        """A manual study's record with one more look allowed, on seeds that no run has used meanwhile."""
        record = copy.deepcopy(_with_next_look(record))
        for contest in record.contests:
            reached = max(len(variant.positions) for variant in contest.variants)
            trained = {run.seed for run in self._workspace.index.runs() if run.env == contest.env}
            kept = [seed for seed in contest.seeds[reached:] if seed not in trained]
            if lacking := len(contest.seeds) - reached - len(kept):
                contest.seeds[reached:] = kept + unused_seeds(self.used_seeds(contest.env), lacking)
        return record

    def read(self, study_id: str) -> tuple[StudyRecord, Snapshot]:
        """Return the study's stored record, and a snapshot in which its runs are up to date."""
        record, index = self.experiments.read(study_id), self._workspace.index
        for run_id in record.runs:
            index.refresh(run_id)
        return record, index.snapshot()

    def get(self, study_id: str) -> Study:
        record, snapshot = self.read(study_id)
        return describe_study(snapshot, record)

    def all(self, project: str | None = None) -> list[StudySummary]:
        """List the studies, the newest first."""
        records = sorted(self.experiments.records(), key=lambda record: record.created_at, reverse=True)
        snapshot = self._workspace.index.snapshot()
        studies = (summarise_study(snapshot, record) for record in records)
        return [study for study in studies if is_in_project(study.project, project)]

    def move(self, study_id: str, project: str | None) -> Study:
        """Move a study and its runs to a project, or out of theirs."""
        move_experiment(self._workspace, ("study", self.read(study_id)[0].id), project)
        return self.get(study_id)

    def pause(self, study_id: str) -> Study:
        self.experiments.pause(study_id)
        return self.get(study_id)

    def resume(self, study_id: str) -> Study:
        self.experiments.resume(study_id)
        return self.get(study_id)

    def cancel(self, study_id: str) -> Study:
        self.experiments.cancel(study_id)
        return self.get(study_id)

    def next_look(self, study_id: str, idempotency_key: str | None = None) -> Study:
        """Have a manual study train its next batch, and judge it."""

        def go_on(record: StudyRecord) -> StudyRecord:
            if record.looks_allowed and record.is_open:
                raise WrongState("state: the study's last batch has not been judged yet")
            return self.told_to_go_on(record)

        self.experiments.revise(study_id, go_on, ["next look", study_id], idempotency_key)
        return self.get(study_id)

    def delete(self, study_id: str) -> None:
        """Delete a study that has ended, with its runs."""
        query = RunQuery(study=study_id)
        self.experiments.delete(study_id, if_damaged=lambda: [run.id for run in self._runs.find(query)])
