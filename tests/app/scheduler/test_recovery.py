"""Workers and supervisors that die, freeze or hang."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from harness import (
    ENDLESS,
    QUICK,
    RLBOARD,
    TOY_ENVS,
    Server,
    ServerProcess,
    is_alive,
    rows_without_times,
    train_here,
    wait_until,
    weights_of,
)
from rlboard.app.scheduler.config import FailureConfig
from rlboard.app.scheduler.executors.protocol import Liveness
from rlboard.app.scheduler.slot import Slot
from rlboard.rundir.checkpoints import state_steps
from rlboard.rundir.status import read_status

SLOW = QUICK | {"steps": 2000, "log_every": 20, "env_kwargs": {"delay": 0.002}}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = train_here(tmp_path_factory.mktemp("alone"), SLOW)
    return weights_of(folder), rows_without_times(folder)


def ends_as(server, run, alone):
    run = server.client.wait(run)
    assert (run["state"], run["warnings"]) == ("finished", [])
    assert (weights_of(run["path"]), rows_without_times(run["path"])) == alone
    return [event["cause"] for event in run["events"]]


def with_a_checkpoint(server, spec=SLOW):
    run = server.training(spec)
    wait_until(lambda: state_steps(Path(run["path"]))[0])
    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGKILL, "its worker was killed by SIGKILL, perhaps for lack of memory"),
        (signal.SIGTERM, "its worker was killed by SIGTERM"),
        (signal.SIGSTOP, "its worker was stopped by a signal"),
    ],
)
def test_a_run_outlives_its_worker(service, alone, number, cause):
    run = with_a_checkpoint(service)
    worker = psutil.Process(run["pid"])
    worker.send_signal(number)
    assert ends_as(service, run, alone) == [cause]
    assert service.client.run(run)["events"][0]["step"] > 0
    assert not is_alive(worker)


@pytest.mark.slow
def test_a_worker_that_keeps_dying_is_given_up_on_and_an_error_is_not_retried(service):
    [dying] = service.client.wait(service.client.submit(QUICK, env_kwargs={"fault": "exit"}))
    assert dying["error"] == "its worker exited with status 7, and it was interrupted 6 times in a row"
    assert [event["kind"] for event in dying["events"]] == ["recover"] * 5
    for fault, cause in (("raise", "wheel"), ("nan", "diverged")):
        [run] = service.client.wait(service.client.submit(QUICK, env_kwargs={"fault": fault}))
        assert (run["state"], run["events"], cause in run["error"]) == ("failed", [], True)
        assert service.client.logs(run).count("training ppo") == 1
    assert run["best"] is not None


def test_restarts_are_bounded_also_where_each_gains_a_little():
    policy = FailureConfig(retries=2)
    assert [policy.why_give_up(*counts) for counts in ((2, 2), (1, 8))] == [None, None]
    assert policy.why_give_up(3, 3) == "it was interrupted 3 times in a row"
    assert policy.why_give_up(1, 9) == "it was interrupted 9 times"


@pytest.mark.slow
def test_a_worker_that_hangs_is_killed_and_its_log_says_where(tmp_path):
    with Server(tmp_path, "--workers=1", "--hang-seconds=4", "--retries=1", "--import", TOY_ENVS) as server:
        [run] = server.client.wait(server.client.submit(QUICK, env_kwargs={"fault": "hang"}))
        assert run["error"].startswith("its worker hung: it made no progress for 4 s")
        assert [event["kind"] for event in run["events"]] == ["recover"]
        assert 'toy_envs.py", line' in server.client.logs(run)


class Quiet:
    def __init__(self, **signs):
        self.current, self.killed = (
            Liveness(**{"beats": 0, "transferring": False, "frozen": False} | signs),
            False,
        )

    def liveness(self):
        return self.current

    def kill(self):
        self.killed = True

    def stop(self):
        pass

    show_stack = stop


def seconds_to_live(worker, stop=None, beating=False, hang_seconds=60):
    slot = Slot(SimpleNamespace(needs="{}"), worker, is_named=True)
    if stop:
        slot.stop(hurry=stop == "cancel")
    for second in range(1, 1000):
        worker.current = worker.current._replace(beats=second * beating)
        slot.watch(1, FailureConfig(hang_seconds=hang_seconds))
        if worker.killed:
            return second
    return None


def test_how_long_a_worker_is_borne_with():
    assert seconds_to_live(Quiet()) == 61
    assert seconds_to_live(Quiet(), hang_seconds=0) is None
    assert seconds_to_live(Quiet(), beating=True) is None
    assert seconds_to_live(Quiet(transferring=True)) == 601
    assert seconds_to_live(Quiet(frozen=True), hang_seconds=0) == 5
    assert seconds_to_live(Quiet(), "cancel") == 5
    assert seconds_to_live(Quiet(transferring=True), "cancel") == 61
    assert seconds_to_live(Quiet(), "cancel", beating=True) == 61
    assert seconds_to_live(Quiet(), "pause", beating=True) is None


@pytest.mark.slow
def test_a_frozen_supervisor_is_replaced_and_nothing_of_it_is_left(tmp_path):
    with ServerProcess(tmp_path, "--workers=1", "--import", TOY_ENVS, RLBOARD_FROZEN_SECONDS="1") as server:
        run = server.training(ENDLESS)
        supervisor = psutil.Process(read_status(Path(run["path"])).supervisor.pid)
        family = [supervisor, *supervisor.children(recursive=True)]
        for pid in (supervisor.pid, run["pid"]):
            os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: not any(map(is_alive, family)))
        run = server.further(run, server.client.run(run)["step"])
        assert [event["cause"] for event in run["events"]] == ["its supervisor died"]

        # Frozen, it cannot see that its server has died.
        family = server.family()
        os.kill(read_status(Path(run["path"])).supervisor.pid, signal.SIGSTOP)
        server.process.kill()
        server.process.wait()
        wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.slow
def test_a_supervisor_that_is_frozen_as_it_starts_ends_with_its_server(tmp_path):
    with ServerProcess(tmp_path, "--workers=1") as server:

        def supervisor(other_than=None):
            with suppress(psutil.Error):
                children = psutil.Process(server.process.pid).children()
                return next(
                    (each for each in children if each != other_than and "worker" in each.cmdline()), None
                )

        (first := wait_until(supervisor)).kill()
        (second := wait_until(lambda: supervisor(other_than=first))).suspend()
        try:
            wait_until(lambda: second.status() == psutil.STATUS_STOPPED)
            server.process.kill()
            server.process.wait()
            wait_until(lambda: not is_alive(second), 20)
        finally:
            with suppress(psutil.NoSuchProcess):
                second.kill()


@pytest.mark.slow
def test_a_supervisor_that_was_presumed_dead_changes_nothing_when_it_wakes(tmp_path, alone, monkeypatch):
    monkeypatch.setenv("RLBOARD_LEASE_SECONDS", "4")
    command = [*RLBOARD, "worker", "--workers=1", f"--data={tmp_path}", f"--import={TOY_ENVS}"]
    with (
        Server(tmp_path, "--workers=0", "--import", TOY_ENVS) as server,
        subprocess.Popen(command) as sleeper,
    ):
        try:
            run = with_a_checkpoint(server)
            worker = psutil.Process(run["pid"])
            worker.suspend()
            # Not while it holds the database's lock, which would hold up every other supervisor too.
            with server.database_locked():
                sleeper.send_signal(signal.SIGSTOP)
            with subprocess.Popen(command) as other:
                try:
                    wait_until(lambda: server.client.run(run)["pid"] not in (None, worker.pid))
                    assert not is_alive(worker)
                    sleeper.send_signal(signal.SIGCONT)
                    assert ends_as(server, run, alone) == ["its supervisor stopped answering"]
                finally:
                    other.terminate()
        finally:
            sleeper.send_signal(signal.SIGCONT)
            sleeper.terminate()
