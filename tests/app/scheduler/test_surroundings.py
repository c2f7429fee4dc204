"""Workers among other processes, and in folders that people move."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch

from harness import ENDLESS, QUICK, TOY_ENVS, ServerProcess, is_alive, new_folder, wait_until
from rlboard import RlboardError
from rlboard.app.db import jobs
from rlboard.app.db.engine import open_database
from rlboard.app.scheduler import supervisor
from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.services.children.probe import EnvProbe
from rlboard.processes.identity import ProcessId
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.status import Status, read_status, write_status
from rlboard.rundir.worker_log import MOST_BYTES
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.resources import Needs, Offer
from rlboard.trainer.worker import work

UNRULY = str(Path(TOY_ENVS).with_name("unruly_envs.py"))
ESCAPING = ENDLESS | {"env": "Escaping-v0", "env_kwargs": {}, "evaluation": {"every": 0}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("surroundings")
    options = "--workers=1", "--retries=0", "--import", TOY_ENVS, "--import", UNRULY
    with ServerProcess(home / "data", *options, output=home / "log", cwd=home) as started:
        yield started


def children_in(text):
    return [psutil.Process(int(pid)) for pid in re.findall(r"children ([\d ]+)\.", text)[-1].split()]


def page(server):
    return server.api.get(f"{server.url}/").text


@pytest.mark.slow
def test_a_worker_yields_to_the_server_and_ends_with_its_folder(server):
    run = server.training(ENDLESS)
    worker, autogroup = psutil.Process(run["pid"]), Path(f"/proc/{run['pid']}/autogroup")
    if autogroup.exists():
        wait_until(lambda: autogroup.read_text().split()[-1] == str(worker.nice()))
        assert Path(f"/proc/{server.process.pid}/autogroup").read_text().split()[-1] == "0"
    [waiting] = server.client.submit(QUICK)
    shutil.rmtree(run["path"], ignore_errors=True)
    assert server.client.wait(waiting)["state"] == "finished"
    assert not is_alive(worker)
    assert f"Run {run['id']} has been ended, because its folder was removed or moved" in page(server)
    assert run["id"] not in [each["id"] for each in server.client.runs()]


@pytest.mark.slow
def test_a_moved_data_folder_stops_training_until_it_is_back(server):
    run = server.training(ENDLESS)
    worker, moved = psutil.Process(run["pid"]), server.data.rename(server.data.with_name("moved"))
    wait_until(lambda: not is_alive(worker))
    assert "has been moved or removed, so training has stopped" in page(server)
    assert not server.data.exists()
    moved.rename(server.data)
    wait_until(lambda: (now := read_status(Path(run["path"])).worker) and now.pid != worker.pid)
    wait_until(lambda: run["id"] in [each["id"] for each in server.client.runs()])
    assert server.client.wait(server.client.cancel(run))["state"] == "cancelled"


@pytest.mark.slow
def test_a_chatty_environment_leaves_a_small_log(server):
    [run] = server.client.wait(server.client.submit(QUICK, env="Chatty-v0"))
    log = Path(run["path"], "worker.log")
    wait_until(lambda: log.stat().st_size <= MOST_BYTES)
    wait_until(lambda: log.read_text().endswith("finished\n"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["cancel", "crash", "supervisor"])
def test_children_outside_the_workers_group_end_with_it(server, ending):
    run = server.training(ESCAPING)
    children = children_in(server.client.logs(run))
    assert all(map(is_alive, children))
    if ending == "cancel":
        server.client.cancel(run)
    else:
        status = read_status(Path(run["path"]))
        os.kill((status.worker if ending == "crash" else status.supervisor).pid, signal.SIGKILL)
    server.client.wait(run)
    assert not any(map(is_alive, children))


@pytest.mark.slow
def test_so_do_those_of_the_probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = EnvProbe([UNRULY])
    probe.inspect(EnvSpec("Escaping-v0", {"at_once": True}))
    children = children_in((tmp_path / "children.txt").read_text())
    probe.close()
    assert not any(map(is_alive, children))


def test_a_queued_run_says_that_torch_is_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_REPORT_WAIT_SECONDS", -1)
    folder, database = new_folder(tmp_path, QUICK), open_database(tmp_path / "rlboard.db")
    with database.begin() as connection:
        jobs.enqueue(connection, {folder.name: Needs()})
    seen = []

    def wait(seconds):
        seen.append(read_status(folder).waiting_for)
        executor.offer = Offer()

    executor = SimpleNamespace(offer=None, wait=wait, has_room=lambda needs: False)
    config = SupervisorConfig(DataFolder(tmp_path), slots=1)
    supervisor.Supervisor(config, database, executor).run(lambda: len(seen) == 2)
    database.dispose()
    assert "torch to load" in seen[0]
    assert seen[1] is None


def test_training_in_the_foreground_ends_with_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.setattr(torch, "set_flush_denormal", lambda mode: None)
    folder = new_folder(tmp_path, QUICK | {"env": "CartPole-v1"})
    with pytest.raises(RlboardError, match="was removed or moved"):
        work(folder, report=lambda step, row: shutil.rmtree(folder, ignore_errors=True))
    assert not folder.exists()


@pytest.mark.parametrize("is_from_its_time", [True, False])
def test_a_dead_workers_session_is_ended_unless_it_is_a_later_one(tmp_path, is_from_its_time):
    script = "sleep 120 >/dev/null 2>&1 & echo $!"
    with subprocess.Popen(script, shell=True, stdout=subprocess.PIPE, start_new_session=True) as worker:
        write_status(tmp_path, Status("running", worker=ProcessId.of(worker.pid)))
        child = psutil.Process(int(worker.stdout.read()))
    for name in ("worker.log", "metrics.jsonl"):
        (tmp_path / name).touch()
    last_row = child.create_time() + (5 if is_from_its_time else -5)
    os.utime(tmp_path / "metrics.jsonl", (last_row, last_row))
    kill_workers(tmp_path)
    has_survived = is_alive(child)
    if has_survived:
        child.kill()
    assert has_survived != is_from_its_time
