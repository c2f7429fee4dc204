"""The controller, on a kind of experiment that is defined here. Runs end by hand, and nothing is trained."""

import dataclasses
import errno
import json
import stat
import threading
from contextlib import closing
from typing import ClassVar

import msgspec
import pytest
from sqlalchemy import delete

from harness import wait_until
from made_runs import extend, log, set_state
from made_weights import random_weights
from rlboard.app.controller.controller import Controller
from rlboard.app.db import jobs, offers, queueing, tables
from rlboard.app.db.location import VARIABLE
from rlboard.app.scheduler.controller_thread import ControllerThread
from rlboard.app.services import experiments
from rlboard.app.services.experiments import ExperimentService, experiment_state
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.workspace import Workspace
from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import WrongState
from rlboard.experiments import run_results
from rlboard.experiments.kinds import KINDS
from rlboard.experiments.protocol import Kind, Move, NewExperiment, Templates, Watch
from rlboard.queries import Scoring
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.rundir.config import read_run_config
from rlboard.rundir.experiments import ExperimentRecord
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.notices import recent_notices
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.resolve import resolve
from rlboard.spec.resources import Offer
from rlboard.spec.run import RunSpec

SPEC = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000, "params": {"net_arch": [8]}}


class Relay(ExperimentRecord, kw_only=True):
    """Trains `legs` batches of two seeds, one after another."""

    NOUN: ClassVar[str] = "relay"
    FOLDER: ClassVar[str] = "studies"
    legs: int = 2
    has_sequel: bool = False
    scores: list[float | None] = []


calls, meanwhile = [], []


def advance(record, progress, templates):
    calls.append(progress)
    if meanwhile:
        meanwhile.pop()()
    if not all(run.has_ended for run in progress):
        return Move(record)
    scores = [*record.scores, *(run.score for run in progress[len(record.scores) :])]
    if len(scores) < 2 * record.legs:
        runs = [templates.run("only", seed=len(scores) + number) for number in range(2)]
        return Move(msgspec.structs.replace(record, scores=scores), add=runs)
    sequel = NewExperiment(Relay(id="sequel", name="sequel", created_at="", is_open=True), templates)
    ended = msgspec.structs.replace(record, scores=scores, is_open=False)
    return Move(ended, start=[sequel] if record.has_sequel else [])


RELAY = Kind(Relay, advance, lambda record, position: Watch(Scoring()))


class Probe:
    """Inspects environments in this process, which is quicker."""

    def facts_of(self, config):
        return inspect_here(EnvSpec(config.env), 60)

    def close(self):
        pass


class Lab:
    def __init__(self, workspace):
        self.workspace, self.data, self.runs = workspace, workspace.data, RunService(workspace)
        self.service = ExperimentService(workspace, self.runs, RELAY)
        self.controller = self.new_controller()

    def new_controller(self, **limits):
        return Controller(
            self.data, self.workspace.database, dataclasses.replace(self.workspace.limits, **limits)
        )

    def submit(self, id_="relay", key=None, changes=(), **fields):
        [config] = resolve(RunSpec.parse(SPEC), inspect_here)
        templates = Templates({"only": config.model_copy(update=dict(changes))})
        record = Relay(id=id_, name=id_, created_at="", is_open=True, **fields)
        return self.service.submit(record, templates, "request", key)

    def record(self, id_="relay"):
        return self.service.read(id_)

    def state(self):
        return experiment_state(self.record(), self.service.current_runs(self.record().runs))

    def folder(self, position, id_="relay"):
        return self.data.runs / self.record(id_).runs[position]

    def end(self, scores, state="finished", id_="relay"):
        """End the runs at these positions as a worker and its supervisor would."""
        for position, score in scores.items():
            log(folder := self.folder(position, id_), {1000: score})
            set_state(folder, state)
            with self.workspace.database.begin() as connection:
                jobs.change(connection, jobs.lock_active(connection, folder.name), state=state)

    def queued(self):
        with self.workspace.database.connect() as connection:
            return jobs.active_run_ids_unlocked(connection)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "")
    monkeypatch.setitem(KINDS, "studies", f"{__name__}:RELAY")
    calls.clear()
    (data := DataFolder(tmp_path / "data")).create()
    with closing(Workspace(data)) as workspace:
        workspace.probe = Probe()
        yield Lab(workspace)


def test_batches_follow_one_another_and_waiting_costs_no_advance(lab, monkeypatch):
    assert (lab.submit(key="key"), lab.submit("other", key="key")) == ("relay", "relay")
    lab.end({1: 20.0})
    for _ in range(2):
        assert not lab.controller.advance_all()
    calls.clear()
    assert (lab.controller.advance_all(), calls) == (False, [])

    read, with_results = [], run_results.with_results
    monkeypatch.setattr(
        run_results, "with_results", lambda *given: read.append(given[1]) or with_results(*given)
    )
    lab.end({0: 10.0})
    assert lab.controller.advance_all()
    assert (lab.record().scores, lab.queued()) == ([10, 20], set(lab.record().runs[2:]))
    assert [read_run_config(lab.folder(position)).seed for position in range(4)] == [0, 1, 2, 3]
    lab.end({2: 30.0, 3: 40.0})
    assert lab.controller.advance_all()
    assert (lab.record().scores, lab.state()) == ([10, 20, 30, 40], "finished")
    assert (read.count(lab.folder(0)), read.count(lab.folder(1))) == (1, 0)


def test_every_way_that_a_run_ends_counts(lab):
    lab.submit(legs=3)
    lab.end({0: 5.0}, "failed")
    lab.runs.control.pause(lab.folder(1).name)
    for _ in range(2):
        assert not lab.controller.advance_all()
    lab.runs.control.cancel(lab.folder(1).name)
    assert lab.controller.advance_all()
    lab.end({2: 7.0, 3: float("nan")})
    lab.runs.delete(lab.folder(2).name)
    assert lab.controller.advance_all()
    assert [run.state for run in calls[-1][:4]] == ["failed", "cancelled", "deleted", "finished"]
    assert (lab.record().scores, calls[-1][3].diverged) == ([None] * 4, True)


def test_an_extended_run_counts_as_it_stood_before(lab):
    lab.submit()
    lab.end({0: 10.0, 1: 20.0})
    extend(lab.folder(0), {2000: 500.0}, state="queued")
    assert lab.controller.advance_all()
    assert lab.record().scores == [10, 20]


@pytest.mark.parametrize("command", ["pause", "cancel"])
def test_between_batches_it_can_be_stopped_even_while_it_decides(lab, command):
    lab.submit()
    lab.end({0: 1.0, 1: 2.0})
    assert lab.state() == "running"
    with pytest.raises(WrongState, match="the relay has not ended; cancel it first"):
        lab.service.delete("relay")
    meanwhile.append(lambda: getattr(lab.service, command)("relay"))
    for _ in range(2):
        assert not lab.controller.advance_all()
    assert (lab.state(), lab.queued()) == ("paused" if command == "pause" else "cancelled", set())
    assert len(list(lab.data.runs.iterdir())) == 2
    with pytest.raises(WrongState, match="has no run that can be"):
        getattr(lab.service, command)("relay")
    if command == "pause":
        lab.service.resume("relay")
        assert (lab.controller.advance_all(), len(lab.queued())) == (True, 2)
    else:
        lab.service.delete("relay")
        assert [*lab.data.runs.iterdir(), *lab.data.studies.iterdir(), *lab.data.templates.iterdir()] == []


def test_two_controllers_add_a_batch_once(lab):
    lab.submit()
    lab.end({0: 1.0, 1: 2.0})
    meanwhile.append(lab.new_controller().advance_all)
    assert not lab.controller.advance_all()
    assert sorted(path.name for path in lab.data.runs.iterdir()) == sorted(lab.record().runs)
    assert (len(lab.record().runs), len(lab.queued())) == (4, 2)


def test_a_failed_run_that_is_resumed_while_it_decides_is_waited_for(lab):
    lab.submit()
    lab.end({0: 1.0, 1: 2.0}, "failed")
    meanwhile.append(lambda: lab.runs.control.resume(lab.folder(0).name))
    for _ in range(2):
        assert not lab.controller.advance_all()
    assert lab.record().scores == []


def test_it_waits_for_room_in_the_queue_and_says_so(lab):
    controller = lab.new_controller(queue=3)
    lab.submit()
    lab.submit("other", legs=1)
    lab.end({0: 1.0, 1: 2.0})
    for _ in range(3):
        assert not controller.advance_all()
    limit = "the queue is full, at its limit of 3 runs (RLBOARD_MAX_QUEUE)"
    assert lab.record().hindrance == f"its next runs wait, since {limit}"
    calls.clear()
    assert (controller.advance_all(), calls) == (False, [])
    lab.end({0: 1.0}, id_="other")
    assert controller.advance_all()
    assert (lab.record().hindrance, len(lab.record().runs)) == (None, 4)


def test_it_waits_for_a_worker_that_can_take_its_runs(lab):
    lab.submit(changes={"device": "cuda"})
    lab.end({0: 1.0, 1: 2.0})
    with lab.workspace.database.begin() as connection:
        offers.announce(connection, "laptop", Offer())
    assert not lab.controller.advance_all()
    assert "since no worker can take them (device: " in lab.record().hindrance
    with lab.workspace.database.begin() as connection:
        connection.execute(delete(tables.offers))
    assert lab.controller.advance_all()


def test_it_waits_for_room_on_the_disk(lab, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    lab.submit()
    lab.end({0: 1.0, 1: 2.0})
    with monkeypatch.context() as patch:
        patch.setattr(queueing, "write_new_run", refuse)
        assert not lab.controller.advance_all()
    assert lab.record().hindrance == "its next runs wait, since the disk is full"
    assert (lab.controller.advance_all(), len(list(lab.data.runs.iterdir()))) == (True, 4)


def test_on_a_full_disk_it_is_cancelled_a_few_runs_at_a_time(lab, monkeypatch):
    lab.submit()
    monkeypatch.setattr(experiments, "is_full", lambda path: True)
    monkeypatch.setattr(experiments, "_RUNS_IN_A_CHANGE_ON_A_FULL_DISK", 1)
    lab.service.cancel("relay")
    assert [run.state for run in lab.service.current_runs(lab.record().runs)] == ["cancelled"] * 2
    assert (lab.state(), lab.queued()) == ("cancelled", set())


def test_damage_stops_one_experiment_until_it_is_mended(lab):
    for id_ in ("relay", "torn", "well"):
        lab.submit(id_)
        lab.end({0: 1.0, 1: 2.0}, id_=id_)
    paths = (lab.data.templates / "relay/templates.json", lab.data.studies / "torn.json")
    whole = {path: path.read_bytes() for path in paths}
    for path in paths:
        path.write_text("{")
    assert lab.controller.advance_all()
    assert (lab.state(), "templates.json is damaged or gone" in lab.record().hindrance) == ("paused", True)
    assert "The relay torn adds no runs until this is mended" in recent_notices(lab.data)[0]
    assert lab.queued() == set(lab.record("well").runs[2:])
    for path, content in whole.items():
        path.write_bytes(content)
    lab.service.resume("relay")
    assert (lab.controller.advance_all(), len(lab.queued())) == (True, 6)


def test_it_goes_on_after_the_database_is_lost(lab):
    lab.submit()
    lab.end({0: 1.0})
    lab.workspace.close()
    for path in lab.data.path.glob("rlboard.db*"):
        path.unlink()
    with closing(Workspace(lab.data)) as workspace:
        workspace.index.scan()
        lab = Lab(workspace)
        lab.runs.control.reconcile_with_queue()
        assert lab.state() == "paused"
        lab.service.resume("relay")
        lab.end({1: 2.0})
        assert (lab.controller.advance_all(), lab.record().scores) == (True, [1, 2])


def test_later_runs_and_a_sequel_keep_their_initial_weights_and_credentials(lab):
    lab.submit("parent")
    parent, weights = lab.folder(0, "parent"), random_weights("CartPole-v1")
    CheckpointStore(parent).save(1000, weights, 50.0)
    changes = {"init_from": parent.name, "env_kwargs": {"api_key": "hush-hush"}}
    lab.submit(legs=1, has_sequel=True, changes=changes)
    lab.service.cancel("parent")
    lab.service.delete("parent")
    lab.end({0: 1.0, 1: 2.0})
    assert lab.controller.advance_all()
    lab.service.delete("relay")
    assert lab.controller.advance_all()
    later = lab.folder(1, "sequel")
    assert (later / "initial.safetensors").read_bytes() == weights
    assert json.loads((later / "config.json").read_text())["env_kwargs"] == {"api_key": "hush-hush"}
    for private in (later, lab.data.templates / "sequel"):
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert "hush" not in (lab.data.studies / "sequel.json").read_text()


def test_a_slow_advance_holds_up_neither_the_supervisor_nor_the_queue(lab):
    lab.submit()
    lab.end({0: 1.0, 1: 2.0})
    has_begun, may_end = threading.Event(), threading.Event()
    meanwhile.append(lambda: has_begun.set() or may_end.wait(60))
    thread = ControllerThread(lab.data, lab.workspace.database)
    thread.start()
    assert has_begun.wait(60)
    thread.hurry()
    lab.submit("other")
    assert len(lab.record().runs) == 2
    may_end.set()
    wait_until(lambda: len(lab.record().runs) == 4)
    thread.stop()
