"""A full disk, and a database that is locked, damaged or gone."""

import fcntl
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import toy_envs  # noqa: F401
from harness import (
    ENDLESS,
    QUICK,
    TOY_ENVS,
    Server,
    cli,
    is_alive,
    rows_without_times,
    train_here,
    train_in,
    wait_until,
    weights_of,
)
from rlboard import load_policy
from rlboard.processes.identity import ProcessId
from rlboard.rundir.disk import RESERVE
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.lease import kill_workers
from rlboard.rundir.status import Status, record_end, write_status

SLOW = QUICK | {"steps": 2000, "log_every": 20, "env_kwargs": {"delay": 0.002}}


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def fill_around_reserve(disk):
    """Waits while the service has freed its reserve, since that room is only lent."""
    with (disk / "data" / RESERVE).open("rb") as reserve:
        fcntl.flock(reserve, fcntl.LOCK_EX)
        fill(disk)


@pytest.mark.slow
def test_a_full_disk_shows_and_runs_go_on_when_there_is_room(small_disk, tmp_path):
    with Server(
        small_disk / "data", "--workers=1", "--retries=0", "--import", TOY_ENVS, output=tmp_path / "log"
    ) as server:
        client, run = server.client, server.training(SLOW)
        [waiting] = client.submit(QUICK)
        # Until the attempt's end is committed, the supervisor frees the reserve, and a submission would fit.
        ended = f"{run['id']} queued: the disk was full"
        wait_until(lambda: fill_around_reserve(small_disk) or ended in server.output)
        wait_until(lambda: "the disk is full" in server.output)
        server.until(run, state="queued")
        assert "full" in client.run(run)["warnings"][-1]
        assert "The disk is full" in server.api.get(f"{server.url}/").text
        fill_around_reserve(small_disk)
        refusal = server.api.post("/runs", json=QUICK)
        assert (refusal.status_code, refusal.json()["detail"]) == (
            507,
            "the disk is full, so nothing was changed",
        )
        assert client.metrics(run)["train_return"]["step"]

        (small_disk / "filler").unlink()
        run, waiting = client.wait([run, waiting])
        assert (run["state"], waiting["state"], run["warnings"], len(client.runs())) == (
            "finished",
            "finished",
            [],
            2,
        )
        assert "The disk is full" not in server.api.get(f"{server.url}/").text
    alone = train_here(tmp_path, SLOW)
    assert (weights_of(run["path"]), rows_without_times(run["path"])) == (
        weights_of(alone),
        rows_without_times(alone),
    )


def test_a_replay_that_does_not_fit_on_the_disk_does_not_stop_its_run(small_disk, monkeypatch):
    # On a slow machine a timed checkpoint of a shorter replay would fit, and take the room of the weights.
    monkeypatch.setattr("rlboard.trainer.run.timings.MIN_SAVE_SECONDS", 60.0)
    os.truncate(fill(small_disk) or small_disk / "filler", (40 << 20) - 600_000)
    params = {"learning_starts": 10**6, "net_arch": [4]}
    spec = {"env": "CartPole-v1", "algorithm": "dqn", "steps": 20_000, "params": params}
    folder = train_here(small_disk, spec | {"evaluation": {"every": 0, "test_episodes": 0}})
    assert "a full checkpoint could not be saved" in (folder / "status.json").read_text()
    assert load_policy(folder / "checkpoints/latest.safetensors").step == 20_000
    assert not list((folder / "checkpoints/state").iterdir())


@pytest.mark.slow
def test_the_database_locked_then_gone_then_damaged(tmp_path):
    with Server(tmp_path, "--workers=1", "--import", TOY_ENVS, RLBOARD_LOCK_SECONDS="2") as server:
        client = server.client
        [finished], run = client.wait(client.submit(QUICK)), server.training(ENDLESS)
        with server.database_locked():
            refusal = server.api.post("/runs", json=QUICK)
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5")
            assert "database is locked" in refusal.json()["detail"]
            wait_until(lambda: "the database cannot be used (database is locked)" in server.output)
            server.further(run, client.run(run)["step"])
        wait_until(lambda: "runs can be started again" in server.output)
        [waiting] = client.submit(QUICK)
        assert (client.run(run)["pid"], len(client.runs())) == (run["pid"], 3)
        curves = client.metrics(finished)

        for path in tmp_path.glob("rlboard.db*"):
            path.unlink()
        shutil.rmtree(tmp_path / "cache")
        assert "restart the service" in server.api.post("/runs", json=QUICK).json()["detail"]
        assert client.metrics(finished) == curves
        assert server.api.get(f"{server.url}/runs/{run['id']}").status_code == 200

    (tmp_path / "rlboard.db").write_text("damaged " * 1000)
    assert (
        "not a database; restore a backup, or move it away"
        in cli("serve", "--port=0", f"--data={tmp_path}").stderr
    )
    (tmp_path / "rlboard.db").unlink()

    with Server(tmp_path, "--workers=1", "--import", TOY_ENVS) as server:
        client = server.client
        assert client.metrics(finished) == curves
        assert client.download(finished, tmp_path).read_bytes() == weights_of(finished["path"], "best")
        assert "the queue has no job for this run" in server.until(waiting, state="paused")["warnings"][0]
        paused = server.until(run, state="paused")
        client.resume(run)
        assert server.further(run, paused["step"])["warnings"] == []
        assert not Path(run["path"], "attempts").exists()


@pytest.mark.slow
def test_an_old_backup_of_the_database_restarts_nothing_that_has_ended(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup.db"
    with Server(data, "--workers=0", "--import", TOY_ENVS) as server:
        cancelled, paused, finished, last = server.client.submit(QUICK, seeds=[0, 1, 2, 3])
        with closing(sqlite3.connect(data / "rlboard.db")) as database:
            database.execute("VACUUM INTO ?", [str(backup)])
        server.client.cancel(cancelled)
        server.client.pause(paused)
    record_end(train_in(Path(finished["path"])), "finished")
    backup.replace(data / "rlboard.db")
    before = weights_of(finished["path"]), Path(finished["path"], "status.json").read_bytes()
    with Server(data, "--workers=1", "--import", TOY_ENVS) as server:
        assert server.client.wait(last)["state"] == "finished"
        states = [server.client.run(run)["state"] for run in (cancelled, paused)]
        assert (states, server.client.run(cancelled)["step"]) == (["cancelled", "paused"], 0)
        assert (weights_of(finished["path"]), Path(finished["path"], "status.json").read_bytes()) == before
        assert server.client.wait(server.client.resume(paused))["state"] == "finished"


@pytest.mark.slow
def test_a_copy_of_a_live_data_folder_leaves_the_original_alone(service, tmp_path):
    run = service.training(ENDLESS)
    (copy := tmp_path / "copy").mkdir()
    for name in ("status.json", "worker.log"):
        shutil.copy(Path(run["path"], name), copy)
    kill_workers(copy)
    assert service.further(run, service.client.run(run)["step"])["pid"] == run["pid"]
    assert service.client.wait(service.client.cancel(run))["events"][0]["kind"] == "cancel"


def test_what_a_dead_worker_started_is_ended_too(tmp_path):
    script = "sleep 600 & echo $! > child"
    with (tmp_path / "worker.log").open("w") as log:
        worker = subprocess.Popen(["sh", "-c", script], cwd=tmp_path, stdout=log, start_new_session=True)
    write_status(tmp_path, Status("running", worker=ProcessId.of(worker.pid)))
    worker.wait()
    child = psutil.Process(int((tmp_path / "child").read_text()))
    assert is_alive(child)
    kill_workers(tmp_path)
    assert not is_alive(child)


@pytest.mark.slow
def test_no_room_on_some_other_disk_is_not_retried_for_ever(tmp_path):
    with Server(tmp_path, "--workers=1", "--retries=0", "--import", TOY_ENVS) as server:
        [run] = server.client.wait(server.client.submit(QUICK, env_kwargs={"fault": "no_room"}))
        assert run["error"] == "the disk was full, and it was interrupted"


def test_half_made_folders_are_removed_once_they_are_old(tmp_path, monkeypatch):
    data, now = DataFolder(tmp_path), time.time()
    data.stage_run("ppo-s0-0123abcd", {})
    (data.runs / ".git").mkdir()
    # It is the storage's clock that counts, and not this machine's.
    monkeypatch.setattr(time, "time", lambda: now + 4000)
    data.remove_leftovers()
    assert len(list(data.runs.iterdir())) == 2
    monkeypatch.setattr(DataFolder, "now", lambda self: now + 4000)
    data.remove_leftovers()
    assert [path.name for path in data.runs.iterdir()] == [".git"]
