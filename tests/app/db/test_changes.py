"""Whatever changes both the database and the folder is whole or undone after a kill at any write."""

import copy
import dataclasses
import errno
import itertools
import os
import re
import shutil
import signal
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import delete, event, insert, select
from sqlalchemy.exc import OperationalError

from killing import is_killed
from made_runs import log, make_run, set_state
from made_weights import random_weights
from rlboard.app.db import jobs, tables
from rlboard.app.db.changes import preparing, recover
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.app.scheduler.attempt_end import end_attempt
from rlboard.app.scheduler.config import FailureConfig
from rlboard.app.services.children.probe import EnvProbe
from rlboard.app.services.evaluations.evaluations import delete_evaluation, queue_evaluation
from rlboard.app.services.runs.bulk import BulkRequest, apply_bulk_action
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.studies.confirm import confirm_top
from rlboard.app.services.studies.studies import StudyService
from rlboard.app.services.submitting.submit import submit_runs
from rlboard.app.services.sweeps.sweeps import SweepService
from rlboard.app.services.workspace import Workspace
from rlboard.errors import RlboardError, TooBusy, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.journal import Journal
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import read_status
from rlboard.spec.evaluations import EvaluationRequest
from rlboard.spec.run import Confirmation, RunPatch, RunSpec
from rlboard.spec.sweep import SweepSpec

pytestmark = pytest.mark.slow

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


class Lab:
    """A data folder with a little of everything, which can be put back as it was."""

    def __init__(self, path, probe):
        self.data, self._probe, self._original = DataFolder(path / "data"), probe, path / "original"
        for seed, name in enumerate(("done", "other")):
            make_run(self.data.runs, 100, seed=seed, run_id=name)
        for spare in ("done/checkpoints/state", "done/attempts/1/checkpoints", "other/checkpoints/state"):
            (self.data.runs / spare).mkdir(parents=True)
            (self.data.runs / spare / "step-1000.safetensors").write_text("weights")
        scored = make_run(self.data.runs, 50, seed=9, run_id="scored")
        CheckpointStore(scored).save(1000, random_weights("CartPole-v1"), 50.0)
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
            self._rows = {each: connection.execute(select(each)).mappings().all() for each in KEPT}
        for name in FOLDERS:
            shutil.copytree(self.data.path / name, self._original / name)

    def open(self):
        self.workspace = Workspace(self.data)
        self.workspace.probe = self._probe
        self.workspace.index.scan()
        self.runs = RunService(self.workspace)
        self.sweeps = SweepService(self.workspace, self.runs)
        self.studies = StudyService(self.workspace, self.runs)
        return self

    @contextmanager
    def opened(self):
        try:
            yield self.open()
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
            for table, rows in self._rows.items():
                connection.execute(delete(table))
                if rows:
                    connection.execute(insert(table), list(map(dict, rows)))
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
ON_SQLITE_ONLY = ("sweep", "cancel", "edit", "resume sweep", "cancel sweep", "a study's look")


@pytest.fixture(scope="module")
def shared_lab(new_database, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, closing(EnvProbe()) as probe:
        patch.setenv(VARIABLE, new_database())
        lab = Lab(tmp_path_factory.mktemp("changes"), probe)
        yield lab
        lab.database.dispose()


@pytest.fixture
def lab(shared_lab):
    shared_lab.reset()
    return shared_lab


def before_and_after(lab, action):
    before = lab.contents()
    with lab.opened():
        action(lab)
    after = lab.contents()
    assert before != after
    assert not list(lab.data.path.glob("runs/**/.*")) + list(lab.data.journal.iterdir())
    lab.reset()
    return before, after


@pytest.mark.parametrize("name", ACTIONS)
def test_a_kill_at_any_write_leaves_it_whole_or_undone(lab, name):
    if lab.database.dialect.name != "sqlite" and name in ON_SQLITE_ONLY:
        pytest.skip("it asks nothing of the database that the others do not")
    before, after = before_and_after(lab, ACTIONS[name])
    are_whole = []
    for write in itertools.count(1):
        if not is_killed(write, lab.open, ACTIONS[name]):
            break
        recover(lab.data, lab.database)
        now = lab.contents()
        assert now in (before, after), (write, set(now) ^ set(before))
        are_whole.append(now == after)
        lab.reset()
    assert are_whole == sorted(are_whole)
    assert set(are_whole) == {False, True}


def die_before_commit(lab):
    """Returns a lab whose next change kills the process once the folder has been changed."""
    lab.open()

    def die(_):
        if any(lab.data.journal.iterdir()):
            os.kill(os.getpid(), signal.SIGKILL)

    event.listen(lab.workspace.database, "commit", die)
    return lab


def interrupt(lab, name):
    assert is_killed(0, lambda: die_before_commit(lab), ACTIONS[name])


def test_undoing_may_itself_be_killed(lab):
    before = lab.contents()
    for write in itertools.count(1):
        lab.reset()
        interrupt(lab, "extend")
        was_killed = is_killed(write, lambda: lab, lambda lab: recover(lab.data, lab.database))
        recover(lab.data, lab.database)
        assert lab.contents() == before
        if not was_killed:
            break
    assert write > 3


def test_opening_the_folder_undoes_a_deletion(lab):
    interrupt(lab, "delete")
    assert not (lab.data.runs / "done").exists()
    with lab.opened():
        run = lab.runs.get("done")
    assert (run.name, run.tags, run.notes) == ("mine", ["old"], "kept")


def test_another_server_that_extends_again_extends_once(lab):
    other = copy.copy(lab)
    with other.opened():
        # Its index may stay, but its connections must not be carried into a fork.
        other.workspace.database.dispose()
        interrupt(lab, "extend")
        run = other.runs.control.extend("done", 500)
    assert (run.state, run.steps, [each.kind for each in run.events]) == ("queued", 1500, ["extend"])
    with lab.database.begin() as connection:
        assert jobs.active_run_ids(connection) == {"done", lab.queued}


def test_a_supervisor_undoes_a_cancellation_before_it_believes_the_folder(lab):
    interrupt(lab, "cancel")
    assert read_status(lab.data.runs / lab.queued).state == "cancelled"
    with lab.database.begin() as connection:
        job = jobs.claim(connection)
    end_attempt(lab.data, lab.database, FailureConfig(), job, None, lost=False, hopeless=False)
    assert read_status(lab.data.runs / lab.queued).state == "queued"
    with lab.database.begin() as connection:
        assert jobs.claim(connection).run_id == lab.queued


@pytest.mark.parametrize("name", ["submit", "extend", "delete sweep"])
def test_a_commit_that_fails_is_undone_at_once(lab, name):
    before, failures = lab.contents(), [OperationalError("COMMIT", None, Exception("disk I/O error"))]

    def fail(connection):
        if failures and connection.scalar(select(tables.service.c.last_change)) != last:
            connection.connection.rollback()
            raise failures.pop()

    with lab.opened():
        with lab.database.connect() as connection:
            last = connection.scalar(select(tables.service.c.last_change))
        event.listen(lab.workspace.database, "commit", fail)
        with pytest.raises(OperationalError):
            ACTIONS[name](lab)
    assert lab.contents() == before


def test_a_supervisor_leaves_the_slow_deleting_to_others(lab):
    interrupt(lab, "cancel")
    with lab.database.begin() as connection:
        job = jobs.claim(connection)
    end_attempt(lab.data, lab.database, FailureConfig(), job, None, lost=False, hopeless=False)
    assert list(lab.data.runs.glob("*/.*"))
    recover(lab.data, lab.database)
    assert not list(lab.data.runs.glob("*/.*"))


def test_a_folder_that_was_restored_after_an_interrupted_deletion_holds_nothing_up(lab):
    interrupt(lab, "delete")
    make_run(lab.data.runs, 5, run_id="done")
    restored = (lab.data.runs / "done/metrics.jsonl").read_text()
    recover(lab.data, lab.database)
    assert (lab.data.runs / "done/metrics.jsonl").read_text() == restored
    assert (lab.data.runs / "done-2/checkpoints/state/step-1000.safetensors").read_text() == "weights"
    assert not any(lab.data.journal.iterdir())


def test_with_no_room_for_a_journal_each_deleted_run_is_whole_or_gone(lab, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    def files():
        return {path.name: sorted(path.rglob("*")) for path in lab.data.runs.iterdir()}

    before, after = before_and_after(lab, ACTIONS["delete"])
    whole = files()
    monkeypatch.setattr(Journal, "_write", refuse)
    for write in (2, 4, 8):
        assert is_killed(write, lab.open, ACTIONS["delete"])
        recover(lab.data, lab.database)
        assert all(paths == whole.get(name) for name, paths in files().items())
        lab.reset()
    with lab.opened():
        assert ACTIONS["delete"](lab).done == ["done", "other", "scored"]
    assert lab.contents() == after != before


def test_a_sweep_says_when_its_runs_refuse_a_command(lab):
    with lab.opened():
        sweep = lab.sweeps.submit(SweepSpec.parse(GRID | {"space": {"gamma": [0.8, 0.9]}}))
        first, second = (each.run for each in lab.sweeps.pause(sweep.id).members)
        limits = lab.workspace.limits
        lab.workspace.limits = dataclasses.replace(limits, queue=2)
        with pytest.raises(TooBusy, match="2 more were asked for"):
            lab.sweeps.resume(sweep.id)
        assert [lab.runs.get(each).state for each in (first, second)] == ["paused", "paused"]
        lab.workspace.limits = limits
        config = lab.data.runs / first / "config.json"
        config.write_text(config.read_text().replace('"steps": 1000', '"steps": "many"'))
        with pytest.raises(WrongState, match=r"1 of 2 could not be resumed: the run's config\.json is"):
            lab.sweeps.resume(sweep.id)
        assert [lab.runs.get(each).state for each in (first, second)] == ["paused", "queued"]


def test_folders_that_a_live_process_prepares_are_left_to_it(lab):
    before, folder = lab.contents(), lab.data.runs / "new"
    with preparing(lab.data, lab.database, [folder]) as journal:
        journal.aside(folder).mkdir()
        recover(lab.data, lab.database)
        assert journal.aside(folder).exists()
    assert lab.contents() == before


def test_a_journal_cannot_name_a_path_outside_the_runs(lab):
    (outside := lab.data.path.parent / "outside").write_text("mine")
    (journal := lab.data.journal / "1.json").write_text('{"existed": {"runs/../../outside": false}}')
    with pytest.raises(RlboardError, match=r"1\.json cannot be used .*; remove it"):
        recover(lab.data, lab.database)
    journal.unlink()
    assert outside.read_text() == "mine"
