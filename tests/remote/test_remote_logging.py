"""`start_run(url=...)` and `rlboard sync`, against real servers."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save

import rlboard
from harness import (
    ENVIRONMENT,
    QUICK,
    Server,
    ServerProcess,
    cli,
    cli_json,
    new_folder,
    read_rows,
    wait_until,
)
from rlboard.app.services.runs import uploaded_weights
from rlboard.remote import sender
from rlboard.remote.outbox import read_destination
from rlboard.remote.requests import ServerAway, UploadRequests
from rlboard.rundir.status import SILENCE_SECONDS

FULL, READ = "the-full-token-0123456789", "the-read-token-0123456789"
NO_ROWS = hashlib.sha256(b"").hexdigest()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"RLBOARD_TOKEN": FULL, "RLBOARD_READ_TOKEN": READ, "RLBOARD_MAX_CHECKPOINT_MB": "2"}
    with Server(tmp_path_factory.mktemp("server"), "--workers=0", **limits) as server:
        yield server


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    """Starts runs, and stops their senders after the test."""
    monkeypatch.setenv("RLBOARD_TOKEN", FULL)
    monkeypatch.setattr(sender, "BATCH_SECONDS", 0.05)
    runs = []

    def start(**options):
        runs.append(rlboard.start_run("Maze", "mine", **{"url": server.url, "data": tmp_path} | options))
        return runs[-1]

    yield start
    for run in runs:
        run.finish()
        run._sender.stop()


@pytest.fixture
def told(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.name == "rlboard.remote"]


def rows_in(folder):
    return (folder / "metrics.jsonl").read_bytes() if (folder / "metrics.jsonl").exists() else None


def has_arrived(server, run):
    return rows_in(server.data / "runs" / run.id) == rows_in(run.path)


def key_of(run):
    return {"Upload-Key": read_destination(run.path).key}


def test_a_run_arrives_with_its_settings_rows_and_best_weights(server, start, tmp_path, told):
    with start(seed=3, params={"lr": 0.1}, tags=["far"], project="away") as run:
        run.log(0, {"loss": float("nan"), "note": "x" * 1_100_000})
        wait_until(lambda: has_arrived(server, run))
        assert server.client.run(run.id)["state"] == "running"
        for step, score in enumerate([5, 9, 7, 8, 1, 2], 1):
            run.save_checkpoint({"w": np.full(300_000 if step == 2 else 1, step, np.float32)}, step)
            run.log(step, {"eval_return": score})
    [shown] = server.client.runs(project="away", tag="far")
    assert (shown["id"], shown["state"], shown["params"]) == (run.id, "finished", {"lr": 0.1})
    assert server.client.metrics(run.id, "eval_return")["eval_return"]["value"] == [5, 9, 7, 8, 1, 2]
    assert load_file(server.client.download(run.id, tmp_path))["w"].sum() == 600_000
    kept = {path.stem for path in (server.data / "runs" / run.id / "checkpoints").iterdir()}
    assert kept == {"step-2", "step-3", "step-4", "step-6", "best", "latest", "index"}
    assert told() == []
    assert not (server.data / "code").exists()


def test_the_token_is_stored_nowhere(server, start):
    run = start()
    run.finish(RuntimeError(f"could not use {FULL} here"))
    assert server.client.run(run.id)["state"] == "failed"
    for folder in (run.path, server.data / "runs" / run.id):
        assert not any(FULL in path.read_text() for path in folder.iterdir())


def test_lost_replies_repeat_nothing(server, start, monkeypatch, told):
    request, seen = UploadRequests._request, set()

    def lose_each_first_reply(self, method, path, *more, **query):
        answer = request(self, method, path, *more, **query)
        if (method, path) not in seen:
            seen.add((method, path))
            raise ServerAway("the reply was lost")
        return answer

    monkeypatch.setattr(UploadRequests, "_request", lose_each_first_reply)
    monkeypatch.setattr(sender, "_RETRY_AT_THE_END_SECONDS", 0.01)
    with start() as run:
        run.log(1, {"eval_return": 1})
        run.save_checkpoint({"w": np.ones(1)}, 1)
    assert len(seen) == 4
    assert has_arrived(server, run)
    assert server.client.run(run.id)["best"]["step"] == 1


def test_what_the_server_has_lost_is_sent_again(server, start):
    run = start()
    stored = server.data / "runs" / run.id
    run.log(1, {"a": 1})
    wait_until(lambda: has_arrived(server, run))
    # As a kill in the middle of a write leaves it.
    os.truncate(stored / "metrics.jsonl", 7)
    run.log(2, {"a": 2})
    run.save_checkpoint({"w": np.ones(1)}, 2)
    run.finish()
    assert server.client.metrics(run.id)["a"] == {"step": [1, 2], "value": [1, 2]}

    (stored / "checkpoints/step-2.safetensors").unlink()
    server.client.sync(run.path)
    assert (stored / "checkpoints/step-2.safetensors").exists()

    # As a backup from before the run has it.
    shutil.rmtree(stored)
    (server.data / "runs/.uploads" / run.id).unlink()
    assert server.client.sync(run.path) == [{"id": run.id, "state": "finished", "url": server.url}]
    assert has_arrived(server, run)


def test_a_copy_that_has_parted_ways_is_not_mixed_in(server, start):
    with start() as run:
        run.log(1, {"a": 1})
    sent = rows_in(run.path)
    (run.path / "metrics.jsonl").write_bytes(sent.replace(b'"a":1', b'"a":2') + sent)
    with pytest.raises(rlboard.RlboardError, match="has other rows than this folder"):
        server.client.sync(run.path)
    assert rows_in(server.data / "runs" / run.id) == sent


@pytest.mark.parametrize(("token", "cause"), [("wrong", "the token is wrong"), (READ, "may only read")])
def test_a_refused_token_is_told_once_and_the_run_is_synced_later(server, start, told, token, cause):
    run = start(token=token)
    wait_until(told)
    run.log(1, {"a": 1})
    run.log(2, {"a": 2})
    run.finish()
    warning, ending = told()
    assert cause in warning
    assert "Still to send: 2 rows and how it ended" in ending
    command = ending.splitlines()[-1].split()
    assert command == ["rlboard", "sync", str(run.path), "--url", server.url]
    assert cli_json(*command[1:], RLBOARD_TOKEN=FULL)[0]["state"] == "finished"
    assert has_arrived(server, run)


def test_a_copied_folder_gets_the_token_only_for_an_address_that_is_named(server, start, tmp_path):
    with start() as run:
        assert cli("sync", tmp_path, RLBOARD_TOKEN=FULL).returncode == 0
    copy = shutil.copytree(run.path, tmp_path / "copy")
    assert "only to an address given with --url" in cli("sync", copy, RLBOARD_TOKEN=FULL).stderr
    assert cli("sync", copy, "--url", server.url, RLBOARD_TOKEN=FULL).returncode == 0


def test_a_deleted_run_stays_deleted_until_it_is_asked_for(server, start, told, tmp_path):
    run = start()
    wait_until(lambda: has_arrived(server, run))
    server.client.delete(run.id)
    run.log(1, {"a": 1})
    wait_until(told)
    run.finish()
    warning, ending = told()
    assert "was deleted on the server" in warning
    assert ending.endswith("--again")
    assert cli("sync", run.path, RLBOARD_TOKEN=FULL).returncode == 1
    assert cli("sync", tmp_path, RLBOARD_TOKEN=FULL).stderr.startswith("Skipped")
    assert not (server.data / "runs" / run.id).exists()
    assert cli("sync", run.path, "--again", RLBOARD_TOKEN=FULL).returncode == 0
    assert has_arrived(server, run)


def test_a_full_disk_on_the_server_only_delays(server, start, told, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(uploaded_weights, "LEAST_FREE_BYTES", 1 << 70)
        run = start()
        run.log(1, {"a": 1})
        assert "the disk is full" in wait_until(told)[0]
    run.finish()
    assert len(told()) == 1
    assert has_arrived(server, run)


def test_a_checkpoint_over_the_limit_holds_up_nothing_else(server, start, told):
    with start() as run:
        run.save_checkpoint({"w": np.ones(300_000)}, 1)
        run.log(1, {"a": 1})
    shown = server.client.run(run.id)
    assert (shown["state"], shown["step"], shown["best"]) == ("finished", 1, None)
    assert "RLBOARD_MAX_CHECKPOINT_MB" in shown["warnings"][0]
    assert "Still to send: its newest checkpoints." in told()[-1]


def test_a_server_that_never_answers_holds_up_nothing(start, told, monkeypatch):
    monkeypatch.setenv("RLBOARD_FINISH_SECONDS", "0.05")
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        with start(url=f"me:secret-word@127.0.0.1:{silent.getsockname()[1]}") as run:
            run.log(1, {"a": 1})
        run._sender.stop()
    assert "Still to send: 1 row and how it ended" in told()[0]
    assert "secret-word" not in told()[0] + (run.path / "remote.json").read_text()


def test_a_redirect_is_not_followed(server, start, told):
    class Redirecting(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(307)
            self.send_header("Location", server.url + self.path)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirecting) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        run = start(url=f"127.0.0.1:{other.server_port}")
        run.finish()
        other.shutdown()
    assert f"redirects to {server.url}, which is not followed" in told()[-1]
    assert not (server.data / "runs" / run.id).exists()


@pytest.mark.parametrize("url", ["", "ftp://host", "http://host:port", "http://a b", "host/?token=1", 8000])
def test_what_is_no_address_is_refused_at_once(tmp_path, url):
    with pytest.raises(rlboard.InvalidInput, match="url: should be a server's address"):
        rlboard.start_run(url=url, data=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_routes_write_only_to_their_own_runs(server, start):
    with start() as run:
        run.log(1, {"a": 1})
    with rlboard.start_run(data=server.data) as local:
        pass
    # Only its folder matters here, and queueing it would start a process.
    queued = new_folder(server.data, QUICK)
    shutil.copy(server.data / "runs" / run.id / "upload.json", queued)
    key, other = key_of(run), {"Upload-Key": "0" * 32}
    refused = ((local.id, key, 409), (queued.name, key, 409), (run.id, other, 409), (".hidden", key, 422))
    for run_id, headers, status in refused:
        path, where = f"/uploads/{run_id}", {"offset": 0, "tail": NO_ROWS}
        answers = [
            server.api.put(path, json={"config": {}, "again": True}, headers=headers),
            server.api.post(f"{path}/metrics", params=where, content=b"{}\n", headers=headers),
            server.api.put(f"{path}/checkpoints", json={}, headers=headers),
        ]
        assert [answer.status_code for answer in answers] == [status] * 3
    for body in (
        *({"config": {name: value}} for name, value in (("source", "rlboard"), ("script", 1), ("code", {}))),
        {"config": {}, "status": {"state": "queued"}},
        {"config": {}, "status": {"state": "running", "worker": {"pid": 1}}},
        {"config": {"name": "\ud800"}},
    ):
        headers = key | {"Content-Type": "application/json"}
        assert (
            server.api.put(f"/uploads/{run.id}", content=json.dumps(body), headers=headers).status_code == 422
        )
    late = {"config": {}, "status": {"state": "running"}}
    assert server.api.put(f"/uploads/{run.id}", json=late, headers=key).is_success
    assert server.client.run(run.id)["state"] == "finished"
    assert rows_in(local.path) == rows_in(queued) == b""
    assert has_arrived(server, run)


def test_weights_are_listed_only_if_they_are_whole_safetensors(server, start):
    with start() as run:
        path = f"/uploads/{run.id}/checkpoints"
    good = save({"w": np.ones(1)})
    for declared, sent, cause in (
        (good, good[:-1] + b"!", "does not match its sha256"),
        (good, good + b"!", "should have from 1 to"),
        (b"plain text", b"plain text", "is not a safetensors file"),
    ):
        sha256 = hashlib.sha256(declared).hexdigest()
        listed = {
            "best": 1,
            "latest": 1,
            "checkpoints": [{"step": 1, "size": len(declared), "sha256": sha256}],
        }
        assert server.api.put(path, json=listed, headers=key_of(run)).json() == {"missing": {sha256: 0}}
        assert cause in server.api.post(f"{path}/{sha256}?offset=0", content=sent, headers=key_of(run)).text
    assert server.client.run(run.id)["best"] is None


def test_a_run_whose_script_has_gone_silent_fails_until_it_is_heard_again(server, start):
    run = start()
    run._sender.stop()
    server.client.sync(run.path)
    wait_until(run._sender._part.settled.is_set)
    status = server.data / "runs" / run.id / "status.json"
    os.utime(status, (0, status.stat().st_mtime - SILENCE_SECONDS - 1))
    assert "has gone silent" in server.client.run(run.id)["error"]
    server.client.sync(run.path)
    assert server.client.run(run.id)["state"] == "running"
    run.finish()


def test_a_run_that_is_continued_runs_again(server, start):
    with start(steps=1) as run:
        run.log(1, {"a": 1})
    run.reopen(2)
    server.until(run.id, state="running", steps=2)
    run.log(2, {"a": 2})
    run.finish()
    assert server.client.run(run.id)["state"] == "finished"
    assert has_arrived(server, run)


def test_the_outbox_keeps_only_what_the_server_lacks(start):
    sent, with_notes, refused = runs = start(), start(), start(token="wrong")
    (with_notes.path / "notes.txt").write_text("mine")
    for run in runs:
        run.save_checkpoint({"w": np.ones(1)}, 1)
        run.finish()
        # As the program's exit does.
        run._sender._remove_if_sent(os.getpid())
    assert {*sent.path.parent.iterdir()} == {with_notes.path, refused.path}


def test_a_stored_outbox_goes_on_from_a_stored_upload(server, tmp_path):
    stored = Path(__file__).parents[1] / "formats" / "upload1"
    shutil.copytree(stored / "runs", server.data / "runs", dirs_exist_ok=True)
    [sent] = server.client.sync(shutil.copytree(stored / "outbox", tmp_path / "outbox"))
    assert server.client.run(sent["id"])["state"] == "finished"
    assert server.client.metrics(sent["id"])["eval_return"] == {"step": [1, 2], "value": [10, 20]}


@pytest.mark.slow
def test_sb3_logs_to_a_server_through_two_calls_of_learn(server, tmp_path):
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1)
    callback = rlboard.Sb3Callback(url=server.url, token=FULL, data=tmp_path)
    model.learn(8, callback=callback).learn(8, callback=callback, reset_num_timesteps=False)
    shown = server.client.run(callback.run.id)
    assert (shown["state"], shown["steps"], shown["best"]["step"]) == ("finished", 16, 16)
    assert FULL not in json.dumps(shown)
    rlboard.load_sb3_weights(model, server.client.download(shown, tmp_path))


COUNTING = """
import os, sys, time, numpy, rlboard
from rlboard.remote import sender

sender.BATCH_SECONDS = 0.02
with rlboard.start_run(url=sys.argv[1], data=sys.argv[2]) as run:
    print(run.id, flush=True)
    if (child := os.fork()) == 0:
        run.log(0, {"from_child": 1})
        sys.exit()
    os.waitpid(child, 0)
    step = 0
    while not os.path.exists(sys.argv[2] + "/stop"):
        step += 1
        run.log(step, {"count": step})
        if step % 100 == 0:
            run.save_checkpoint({"w": numpy.full(1000, step)}, step, score=step)
        time.sleep(0.002)
print(step)
"""


@pytest.mark.slow
def test_no_row_is_lost_or_repeated_through_two_kills_of_the_server(tmp_path):
    data, port, scripts = tmp_path / "server", 0, []
    options = {"env": ENVIRONMENT | {"RLBOARD_TOKEN": FULL}, "text": True, "stdout": -1, "stderr": -1}
    try:
        for life, kind in enumerate((ServerProcess, ServerProcess, Server)):
            with kind(data, "--workers=0", port=port, RLBOARD_TOKEN=FULL) as server:
                if life == 0:
                    port = int(server.url.rpartition(":")[2])
                    command = [sys.executable, "-c", COUNTING, server.url, tmp_path]
                    scripts = survivor, victim = [subprocess.Popen(command, **options) for _ in range(2)]
                    ids = [script.stdout.readline().strip() for script in scripts]
                for folder in (data / "runs" / run_id for run_id in ids):
                    size = len(rows_in(folder) or b"")
                    wait_until(lambda: len(rows_in(folder) or b"") > size + 5000)  # noqa: B023
                if life < 2:
                    os.killpg(server.process.pid, signal.SIGKILL)
                    server.process.wait()
                    continue
                victim.kill()
                victim.communicate()
                (tmp_path / "stop").touch()
                last, messages = survivor.communicate()
                assert (survivor.returncode, messages.count("cannot send")) == (0, 1), messages
                assert server.client.run(ids[0])["state"] == "finished"
                assert server.client.run(ids[0])["best"]["step"] == int(last) // 100 * 100
                assert server.client.metrics(ids[0])["count"]["value"] == list(range(1, int(last) + 1))

                assert cli("sync", tmp_path / "outbox" / ids[1], RLBOARD_TOKEN=FULL).returncode == 0
                assert "was killed" in server.client.run(ids[1])["error"]
                assert os.listdir(tmp_path / "outbox") == [ids[1]]
                assert rows_in(data / "runs" / ids[1]) == rows_in(tmp_path / "outbox" / ids[1])
                for run_id in ids:
                    assert read_rows(data / "runs" / run_id)[0]["from_child"] == 1
    finally:
        for script in scripts:
            script.kill()
