"""A data folder, and every kind of change to both it and its database, for `test_changes.py`."""

import re
import shutil
from contextlib import contextmanager
from functools import cache

from sqlalchemy import delete, insert, select

from killing import is_killed
from made_runs import log, make_run, set_state
from rlboard.app.db import jobs, tables
from rlboard.app.db.changes import recover
from rlboard.app.db.location import open_for
from rlboard.app.services.children.probe import EnvProbe
from rlboard.app.services.evaluations.evaluations import delete_evaluation, queue_evaluation
from rlboard.app.services.runs.bulk import BulkRequest, apply_bulk_action
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.confirm import confirm_top
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.submitting.submit import submit_runs
from rlboard.app.services.sweeps.sweeps import SweepService
from rlboard.app.services.workspace import Workspace
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.layout import DataFolder
from rlboard.spec.evaluations import EvaluationRequest
from rlboard.spec.run import Confirmation, RunPatch, RunSpec
from rlboard.spec.sweep import SweepSpec

SPEC = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}
GRID = {"method": "grid", "base": SPEC, "space": {"gamma": [0.9]}}
STUDY = {
    "base": SPEC | {"env": "Acrobot-v1"},
    "variants": {"plain": {}, "other": {"params": {"gamma": 0.5}}},
    "seeds": {"batch": 2, "max": 4},
}
FOLDERS = ("runs", "sweeps", "studies", "templates")
KEPT = (tables.jobs, tables.submissions, tables.annotations, tables.key_choices)
# Random ids, and times.
VARYING = re.compile(r"(?<=-)[0-9a-f]{8}\b|\d{4}-\d\d-\d\dT[\d:.+]+")


_own_probe = cache(EnvProbe)


@cache
def _own_database(path):
    return open_for(DataFolder(path))


class Lab:
    """A data folder with a little of everything, which can be put back as it was."""

    def __init__(self, path, probe, weights):
        self.data, self._probe, self._original = DataFolder(path / "data"), probe, path / "original"
        for seed, name in enumerate(("done", "other")):
            make_run(self.data.runs, 100, seed=seed, run_id=name)
        for spare in ("done/checkpoints/state", "done/attempts/1/checkpoints", "other/checkpoints/state"):
            (self.data.runs / spare).mkdir(parents=True)
            (self.data.runs / spare / "step-1000.safetensors").write_text("weights")
        scored = make_run(self.data.runs, 50, seed=9, run_id="scored")
        CheckpointStore(scored).save(1000, weights, 50.0)
        with self.opened() as lab:
            score_again(lab, "winter")
            self.sweep = lab.sweeps.cancel(lab.sweeps.submit(SweepSpec.parse(GRID)).id).id
            make_run(self.data.runs, None, run_id="confirming", confirms="x", confirms_sweep=self.sweep)
            [self.queued] = [run.id for run in submit_runs(lab.workspace, RunSpec.parse(SPEC | {"seed": 7}))]
            self.paused = lab.sweeps.pause(lab.sweeps.submit(SweepSpec.parse(GRID)).id).id
            self.study = study_with_an_ended_batch(lab)
            lab.runs.edit("done", RunPatch(name="mine", tags=["old"], notes="kept"))
        self.database = open_for(self.data)
        with self.database.begin() as connection:
            of_evaluation = tables.jobs.c.run_id.startswith("scored/")
            connection.execute(tables.jobs.update().where(of_evaluation).values(state="failed"))
        with self.database.connect() as connection:
            self._rows = [list(map(dict, connection.execute(select(each)).mappings())) for each in KEPT]
        for name in FOLDERS:
            shutil.copytree(self.data.path / name, self._original / name)

    def __getstate__(self):
        """What another process needs, which opens the database and the folder for itself."""
        names = ("data", "sweep", "queued", "paused", "study", "_original", "_rows")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state):
        vars(self).update(state, _probe=_own_probe(), database=_own_database(state["data"].path))

    def open(self, database=None):
        self.workspace = Workspace(self.data)
        if database:
            self.workspace.database.dispose()
            self.workspace.database = database
        self.workspace.probe = self._probe
        self.workspace.index.scan()
        self.runs = RunService(self.workspace)
        self.sweeps = SweepService(self.workspace, self.runs)
        self.studies = StudyService(self.workspace, self.runs)
        return self

    @contextmanager
    def opened(self, database=None):
        try:
            yield self.open(database)
        finally:
            self.workspace.probe = EnvProbe()
            self.workspace.close()

    def reset(self):
        for journal in self.data.journal.iterdir():
            journal.unlink()
        for name in FOLDERS:
            shutil.rmtree(self.data.path / name)
            shutil.copytree(self._original / name, self.data.path / name)
        with self.database.begin() as connection:
            for table, rows in zip(KEPT, self._rows, strict=True):
                connection.execute(delete(table))
                if rows:
                    connection.execute(insert(table), rows)
        # A connection must not be carried into a fork.
        self.database.dispose()

    def contents(self):
        paths = (path for name in (*FOLDERS, "journal") for path in self.data.path.glob(f"{name}/**/*"))
        found = [f"{path} {path.read_text(errors='replace') if path.is_file() else ''}" for path in paths]
        with self.database.connect() as connection:
            for table in KEPT:
                columns = [each for each in table.c if each.name not in ("id", "created_at")]
                found += map(str, connection.execute(select(*columns)))
        return sorted(VARYING.sub("*", each) for each in found)


def study_with_an_ended_batch(lab):
    study = lab.studies.submit(STUDY)
    for run_id, score in zip(study.runs, (1.0, 2.0, 4.0, 3.0), strict=True):
        log(lab.data.runs / run_id, {1000: score})
        set_state(lab.data.runs / run_id, "finished")
        with lab.workspace.database.begin() as connection:
            jobs.change(connection, jobs.lock_active(connection, run_id), state="finished")
    return study.id


def tag(lab):
    with lab.runs.retagging(["new"]) as retag:
        retag("done")
        retag("other")


def score_again(lab, name):
    request = EvaluationRequest.parse({"runs": ["scored"], "name": name})
    queue_evaluation(lab.workspace, request, name)


ACTIONS = {
    "submit": lambda lab: submit_runs(lab.workspace, RunSpec.parse(SPEC | {"seeds": [3, 4]}), "key"),
    "sweep": lambda lab: lab.sweeps.submit(SweepSpec.parse(GRID), "key"),
    "confirm": lambda lab: confirm_top(
        lab.workspace, Confirmation(env="CartPole-v1", top=1, seeds=2), RunQuery(), Scoring(), "key"
    ),
    "extend": lambda lab: lab.runs.control.extend("done", 500, idempotency_key="key"),
    "cancel": lambda lab: lab.runs.control.cancel(lab.queued),
    "edit": lambda lab: lab.runs.edit(lab.queued, RunPatch(name="new", params={"learning_rate": 0.01})),
    "tag": tag,
    "delete": lambda lab: apply_bulk_action(
        BulkRequest(action="delete", runs=["done", "absent", lab.queued, "other", "scored"]),
        lab.runs,
        lab.workspace,
    ),
    "delete sweep": lambda lab: lab.sweeps.delete(lab.sweep),
    "resume sweep": lambda lab: lab.sweeps.resume(lab.paused),
    "cancel sweep": lambda lab: lab.sweeps.cancel(lab.paused),
    "a study's look": lambda lab: lab.studies.experiments.advance(lab.study),
    "score again": lambda lab: score_again(lab, "summer"),
    "delete scores": lambda lab: delete_evaluation(lab.workspace, "winter"),
    "prune": lambda lab: lab.workspace.storage.prune(0),
}


def before_and_after(lab, action, database=None):
    before = lab.contents()
    with lab.opened(database):
        action(lab)
    after = lab.contents()
    assert before != after
    assert not list(lab.data.path.glob("runs/**/.*")) + list(lab.data.journal.iterdir())
    lab.reset()
    return before, after


def kill_at_every_write(lab, name):
    """Returns the contents before the action, after it, and after recovering from a kill at each write.

    Each kill is of a fork, which finds the folder open, and its SQL compiled by the undisturbed action.
    """
    before, after = before_and_after(lab, ACTIONS[name], lab.database)
    recovered = []
    with lab.opened(lab.database):
        lab.database.dispose()
        while is_killed(len(recovered) + 1, lambda: lab, ACTIONS[name]):
            recover(lab.data, lab.database)
            recovered.append(lab.contents())
            lab.reset()
    return before, after, recovered
