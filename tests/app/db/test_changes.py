"""Whatever changes both the database and the folder is whole or undone after a kill at any write."""

import copy
import dataclasses
import errno
import itertools
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event, select
from sqlalchemy.exc import OperationalError

from change_lab import ACTIONS, GRID, Lab, before_and_after, kill_at_every_write
from killing import is_killed
from made_runs import make_run
from made_weights import random_weights
from rlboard.app.db import jobs, tables
from rlboard.app.db.changes import preparing, recover
from rlboard.app.db.location import VARIABLE
from rlboard.app.scheduler.attempt_end import end_attempt
from rlboard.app.scheduler.config import FailureConfig
from rlboard.app.services.children.probe import EnvProbe
from rlboard.errors import RlboardError, TooBusy, WrongState
from rlboard.rundir.journal import Journal
from rlboard.rundir.status import read_status
from rlboard.spec.sweep import SweepSpec

pytestmark = pytest.mark.slow

ON_SQLITE_ONLY = ("sweep", "confirm", "cancel", "edit", "resume sweep", "cancel sweep", "a study's look")


@pytest.fixture(scope="module")
def shared_lab(new_database, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, closing(EnvProbe()) as probe:
        patch.setenv(VARIABLE, new_database())
        lab = Lab(tmp_path_factory.mktemp("changes"), probe, random_weights("CartPole-v1"))
        yield lab
        lab.database.dispose()


@pytest.fixture
def lab(shared_lab):
    shared_lab.reset()
    return shared_lab


@pytest.fixture(scope="module")
def small_process(shared_lab):
    """For the hundreds of forks, which take several times as long from a process as large as pytest's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process


@pytest.mark.parametrize("name", ACTIONS)
def test_a_kill_at_any_write_leaves_it_whole_or_undone(lab, small_process, name):
    if lab.database.dialect.name != "sqlite" and name in ON_SQLITE_ONLY:
        pytest.skip("it asks nothing of the database that the others do not")
    before, after, recovered = small_process.submit(kill_at_every_write, lab, name).result()
    for write, now in enumerate(recovered, 1):
        assert now in (before, after), (write, set(now) ^ set(before))
    are_whole = [now == after for now in recovered]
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
