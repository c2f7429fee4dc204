"""Requests that are sent twice, that meet one another, or that meet the server's end."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import ENDLESS, QUICK, ROOT, Server, ServerProcess, cli, cli_json, is_alive, wait_until
from made_runs import make_run
from rlboard.rundir.edits import read_edits

SPEC = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}
KEY = {"Idempotency-Key": "once"}


def finished(server, name, **fields):
    make_run(server.data / "runs", 100, run_id=name, **fields)
    return server.client.run(name)


def at_once(*requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return [each.result() for each in [pool.submit(request) for request in requests]]


def test_an_extension_with_a_key_counts_once(empty_server):
    def extend(run="a", steps=500):
        return empty_server.api.post(f"/runs/{run}/extend", json={"steps": steps}, headers=KEY)

    finished(empty_server, "a")
    finished(empty_server, "b")
    answers = [*at_once(extend, extend, extend), extend()]
    assert {(each.status_code, each.json()["steps"]) for each in answers} == {(202, 1500)}
    assert [event["kind"] for event in empty_server.client.run("a")["events"]] == ["extend"]
    for other in (extend(steps=600), extend("b")):
        assert (other.status_code, other.json()["detail"][:16]) == (409, "Idempotency-Key:")


@pytest.mark.slow
def test_a_confirmation_or_a_sweep_with_a_key_is_queued_once(empty_server):
    def post(path, body):
        return lambda: empty_server.api.post(path, json=body, headers={"Idempotency-Key": path})

    finished(empty_server, "a")
    confirm = post("/confirm", {"env": "CartPole-v1", "top": 1, "seeds": 2})
    answers = [*at_once(confirm, confirm), confirm()]
    assert len({tuple(run["id"] for run in each.json()["runs"]) for each in answers}) == 1
    sweep = post("/sweeps", {"method": "grid", "base": SPEC, "space": {"gamma": [0.8, 0.9]}})
    assert len({each.json()["id"] for each in [*at_once(sweep, sweep), sweep()]}) == 1
    assert len(list((empty_server.data / "runs").iterdir())) == 5


@pytest.mark.slow
def test_of_an_extension_and_a_deletion_at_once_one_is_refused(database_url, tmp_path):
    with Server(tmp_path / "data", "--workers=0", RLBOARD_DATABASE_URL=database_url) as server:
        for name in "abcdefgh":
            finished(server, name)
            extended, deleted = at_once(
                lambda: server.api.post(f"/runs/{name}/extend", json={"steps": 500}),  # noqa: B023
                lambda: server.api.delete(f"/runs/{name}"),  # noqa: B023
            )
            assert (extended.status_code, deleted.status_code) in ((202, 409), (404, 204))
            assert (server.data / "runs" / name).exists() == extended.is_success


def test_a_groups_last_run_may_go_while_its_curve_is_drawn(empty_server):
    for name in "abcdefgh":
        group = finished(empty_server, name)["group"]
        *drawn, deleted = at_once(
            lambda: empty_server.api.get("/curves", params={"by": "config", "groups": group}),  # noqa: B023
            lambda: empty_server.api.get("/curves", params={"by": "config", "env": "CartPole-v1"}),
            lambda: empty_server.api.delete(f"/runs/{name}"),  # noqa: B023
        )
        assert deleted.status_code == 204
        assert all(each.status_code < 500 for each in drawn)


@pytest.mark.slow
def test_a_sweep_is_deleted_with_the_runs_that_confirm_it(service):
    client = service.client
    base = QUICK | {"env_kwargs": ENDLESS["env_kwargs"], "steps": 300}
    sweep = client.wait_sweep(client.submit_sweep(method="grid", base=base, space={"gamma": [0.91]}))
    bystander = client.cancel(client.submit(base, params=base["params"] | {"gamma": 0.91}, seed=50)[0])
    confirming = [run["id"] for run in client.confirm_sweep(sweep, top=1, seeds=6)]
    pid = wait_until(lambda: next(filter(None, (client.run(run)["pid"] for run in confirming)), None))
    worker = psutil.Process(pid)
    # One that has not opened its log yet is not killed. It finds its folder gone, and exits by itself.
    wait_until(lambda: any(file.path.endswith("worker.log") for file in worker.open_files()))
    client.delete_sweep(sweep)
    assert not is_alive(worker)
    assert client.wait(bystander)["state"] == "cancelled"
    assert not {*confirming, *sweep["runs"]} & {run["id"] for run in client.runs()}
    assert not [path for run in confirming for path in service.data.glob(f"runs/*{run}*")]


@pytest.mark.slow
def test_a_submission_that_is_under_way_when_the_server_stops_is_answered(tmp_path):
    with ServerProcess(tmp_path, "--workers=0") as server, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(server.api.post, "/runs", json=SPEC | {"seeds": list(range(1000))})
        wait_until(lambda: list(tmp_path.glob("runs/.*")))
        with server.database_locked():
            server.process.send_signal(signal.SIGTERM)
            # Longer than the server waits for other requests.
            with pytest.raises(subprocess.TimeoutExpired):
                server.process.wait(3)
        assert (answer.result().status_code, answer.result().json()["total"]) == (201, 1000)
        server.process.wait()
    assert [path.name[0] for path in (tmp_path / "runs").iterdir()] == ["p"] * 1000


def edits_of(run):
    return run["name"], run["tags"], run["notes"]


def test_a_copy_of_a_runs_folder_has_its_name_tags_and_notes(empty_server, tmp_path):
    finished(empty_server, "a")
    empty_server.api.patch("/runs/a", json={"name": "mine", "notes": "kept"})
    empty_server.client.bulk("tag", ["a"], "good")
    shutil.copytree(empty_server.data / "runs/a", tmp_path / "other/runs/a")
    with Server(tmp_path / "other", "--workers=0") as other:
        assert edits_of(other.client.run("a")) == ("mine", ["good"], "kept")
        other.api.patch("/runs/a", json={"notes": ""})
    shutil.copytree(tmp_path / "other/runs/a", empty_server.data / "runs/back")
    assert edits_of(empty_server.client.run("back")) == ("mine", ["good"], "")


@pytest.mark.slow
def test_tagging_many_runs_reaches_each_folder(empty_server):
    runs = empty_server.client.submit(SPEC, seeds=list(range(20)))
    for tag in ("a", "b"):
        empty_server.client.bulk("tag", runs, tag)
    assert [read_edits(folder) for folder in empty_server.data.glob("runs/*")] == [{"tags": ["a", "b"]}] * 20


def test_edits_that_are_only_in_the_database_are_copied_to_the_folder(tmp_path):
    data = shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "data")
    run = "dqn-cartpole-v1-s0-02cbeb4f"
    with Server(data, "--workers=0"):
        wait_until(lambda: (data / "runs" / run / "edits.json").exists() and not os.listdir(data / "journal"))
    shutil.copytree(data / "runs" / run, tmp_path / "other/runs" / run)
    [copied] = cli_json("list", "--data", tmp_path / "other")
    assert edits_of(copied) == ("renamed", ["first"], "a note")


def test_a_download_replaces_only_a_file_that_it_was_told_to_write(tmp_path):
    make_run(tmp_path / "rlboard-data/runs", 100, run_id="a", validation=100)
    (mine := tmp_path / "best.safetensors").write_text("mine")
    for options in ([], ["-o", "."]):
        result = cli("download", "a", *options, cwd=tmp_path)
        assert "this one is best-2.safetensors" in result.stderr
    saved = {path.name: path.read_text() for path in tmp_path.glob("*.safetensors")}
    assert saved == {"best.safetensors": "mine", "best-2.safetensors": "a 1000"}
    cli_json("download", "a", "-o", mine, cwd=tmp_path)
    assert mine.read_text() == "a 1000"
