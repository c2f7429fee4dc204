"""Data folders on a disk with no free byte, and on one that is mounted read-only."""

import shutil
import subprocess
from contextlib import suppress

import pytest

from harness import QUICK, ROOT, TOY_ENVS, Server, cli_json, train_here, wait_until
from rlboard import WrongState
from rlboard.app.db import annotations
from rlboard.app.db.engine import open_database
from rlboard.rundir.status import record_end


def mount(*arguments):
    if subprocess.run(["mount", *arguments], capture_output=True).returncode:
        pytest.skip("needs the right to mount")


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    mount("-t", "tmpfs", "-o", "size=24m", "tmpfs", path)
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def view(tmp_path):
    """`data`, read-only."""
    for name in ("data", "view"):
        (tmp_path / name).mkdir()
    mount("--bind", "-o", "ro", tmp_path / "data", tmp_path / "view")
    yield tmp_path / "view"
    subprocess.run(["umount", "--lazy", tmp_path / "view"], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    assert shutil.disk_usage(disk).free == 0


def finished_run(data):
    record_end(folder := train_here(data, QUICK), "finished")
    return folder


@pytest.mark.slow
def test_the_cures_work_on_a_disk_with_no_free_byte(disk, tmp_path):
    data, log = disk / "data", tmp_path / "log"
    pruned = finished_run(data)
    with Server(data, "--workers=0", "--import", TOY_ENVS, output=log) as server:
        first, second = server.client.submit(QUICK, seeds=[1, 2])
        grid = {"method": "grid", "base": QUICK, "space": {"gamma": [0.9]}}
        sweep = f"/sweeps/{server.api.post('/sweeps', json=grid).json()['id']}"
        fill(disk)
        assert server.api.post(f"{sweep}/cancel").json()["state"] == "cancelled"
        fill(disk)
        assert server.api.delete(sweep).status_code == 204
        fill(disk)
        assert server.client.cancel(first)["state"] == "cancelled"
        fill(disk)
        server.client.delete(first)
    fill(disk)
    assert len(cli_json("list", f"--data={data}")) == 2
    fill(disk)
    assert [each["run"] for each in cli_json("prune", "--days=0", f"--data={data}")] == [pruned.name]
    fill(disk)
    with Server(data, "--workers=0", "--import", TOY_ENVS, output=log) as server:
        fill(disk)
        assert "The disk is full" in server.api.get(f"{server.url}/").text
        assert server.api.post("/runs", json=QUICK).status_code == 507
        assert server.client.cancel(second)["state"] == "cancelled"
        fill(disk)
        server.client.delete(pruned.name)
        assert not pruned.exists()


@pytest.mark.slow
def test_a_run_that_trains_can_be_cancelled_on_a_full_disk(disk, tmp_path):
    silent = QUICK | {"env_kwargs": {"fault": "hang"}}
    options = "--workers=1", "--import", TOY_ENVS
    with Server(disk / "data", *options, output=tmp_path / "log", RLBOARD_GRACE_SECONDS="0.2") as server:
        [run] = server.client.submit(silent)
        wait_until(lambda: "hanging" in server.client.logs(run))
        wait_until(lambda: fill(disk) or "the disk is full" in server.output)
        server.client.cancel(run)
        server.until(run, state="cancelled")


@pytest.mark.slow
def test_a_disk_that_was_full_before_it_had_a_reserve_is_pruned(disk):
    folder = finished_run(data := disk / "data")
    open_database(data / "rlboard.db").dispose()
    fill(disk)
    assert len(cli_json("list", f"--data={data}")) == 1
    assert [each["run"] for each in cli_json("prune", "--days=0", f"--data={data}")] == [folder.name]
    assert not (folder / "checkpoints/state").exists()
    assert (folder / "checkpoints/best.safetensors").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_full_at_the_start", [True, False])
def test_runs_are_deleted_on_a_full_disk_with_no_reserve(disk, tmp_path, is_full_at_the_start):
    data = shutil.copytree(ROOT / "tests/formats/v1", disk / "data")
    run_id = "dqn-cartpole-v1-s0-02cbeb4f"
    (data / "runs" / run_id / "worker.log").write_bytes(bytes(1 << 20))
    if is_full_at_the_start:
        fill(disk)
    with Server(data, "--workers=0", output=tmp_path / "log") as server:
        if not is_full_at_the_start:
            wait_until(lambda: (data / "runs" / run_id / "edits.json").exists())
            wait_until(lambda: not any((data / "journal").iterdir()))
            (data / "reserve").unlink()
        fill(disk)
        server.client.delete(run_id)
        assert server.api.get(f"/runs/{run_id}").status_code == 404
    assert not list(data.glob(f"runs/*{run_id}*")) + list(data.glob("runs/.*"))
    (disk / "filler").unlink()
    with (database := open_database(data / "rlboard.db")).connect() as connection:
        assert not annotations.load(connection, run_id)
    database.dispose()


@pytest.mark.slow
def test_a_read_only_folder_is_queried_and_served_as_its_owner_changes_it(view, tmp_path):
    run_id = finished_run(tmp_path / "data").name
    with Server(view, "--workers=1", "--import", TOY_ENVS, output=tmp_path / "log") as reader:
        assert "0 training slots" in reader.output
        assert "is read-only" in reader.api.get(f"{reader.url}/").text
        with Server(tmp_path / "data", "--workers=0") as owner:
            assert owner.api.patch(f"/runs/{run_id}", json={"name": "kept"}).is_success
            reader.until(run_id, name="kept")
        assert reader.api.get("/best", params={"env": "Toy-v0"}).is_success
        for change in (lambda: reader.client.delete(run_id), lambda: reader.client.submit(QUICK)):
            with pytest.raises(WrongState, match="is read-only"):
                change()
    assert [run["name"] for run in cli_json("list", f"--data={view}")] == ["kept"]
    assert cli_json("sql", "SELECT count(*) AS n FROM runs", f"--data={view}") == [{"n": 1}]


@pytest.mark.slow
def test_an_old_database_is_read_where_it_cannot_be_migrated(view, tmp_path):
    old = min((ROOT / "tests/formats").rglob("rlboard.db")).parent
    shutil.copytree(old, tmp_path / "data", dirs_exist_ok=True)
    shown = [(run["id"], run["name"], run["tags"]) for run in cli_json("list", f"--data={view}")]
    assert shown == [
        (run["id"], run["name"], run["tags"]) for run in cli_json("list", f"--data={tmp_path}/data")
    ]
    assert shown
