import csv
import io
import json
import shutil
import signal
import socket
import subprocess

import pytest

from harness import ENDLESS, QUICK, RLBOARD, TOY_ENVS, Server, cli, cli_json, wait_until


@pytest.mark.slow
def test_train_download_and_evaluate_with_no_server(tmp_path):
    shutil.copy(TOY_ENVS, tmp_path / "my_envs.py")
    settings = [
        "--set=learning_rate=0.01",
        "--set=n_steps=64",
        "--set=net_arch=[8]",
        "--set=evaluation.every=500",
    ]
    train = ["train", "--env=Toy-v0", "--algorithm=ppo", "--steps=2000", "--seed=3", *settings]
    [run] = cli_json(*train, "--import=my_envs", cwd=tmp_path, process=True)
    assert (run["state"], run["seed"], run["params"]["net_arch"]) == ("finished", 3, [8])
    assert run["evaluation"]["every"] == 500

    assert cli("download", "--env=Toy-v0", cwd=tmp_path).returncode == 0
    cli_json("download", run["id"], "-o", tmp_path / "w", RLBOARD_DATA=str(tmp_path / "rlboard-data"))
    assert (tmp_path / "w").read_bytes() == (tmp_path / "best.safetensors").read_bytes()

    evaluate = ["evaluate", "w", "--episodes=20", "--import=my_envs", "--format=csv"]
    played = cli(*evaluate, cwd=tmp_path, process=True)
    [result] = csv.DictReader(io.StringIO(played.stdout))
    assert float(result["mean_return"]) >= 8
    assert result["episodes"] == "20"


@pytest.mark.slow
def test_submit_finds_the_data_folders_server_and_waits(service, tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(QUICK | {"seeds": [10, 11]}))
    runs = cli_json("submit", tmp_path / "spec.json", "--wait", "--data", service.data)
    assert [run["state"] for run in runs] == ["finished", "finished"]
    assert (
        cli_json("download", runs[0]["id"], "--url", service.url, cwd=tmp_path)[0]["path"]
        == "best.safetensors"
    )

    (tmp_path / "spec.json").write_text(json.dumps(QUICK | {"env_kwargs": {"fault": "raise"}}))
    failed = cli("submit", tmp_path / "spec.json", "--wait", "--url", service.url)
    assert failed.returncode == 1
    assert "failed" in failed.stdout
    assert "fell off" in failed.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("number", "state"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "failed")])
def test_a_foreground_run_that_is_stopped_does_not_show_as_running(viewer, tmp_path, number, state):
    (tmp_path / "spec.json").write_text(json.dumps(ENDLESS | {"name": state}))
    options = [f"--data={viewer.data}", f"--import={TOY_ENVS}"]
    with subprocess.Popen([*RLBOARD, "train", tmp_path / "spec.json", *options]) as process:
        try:
            [run] = wait_until(lambda: [run for run in viewer.client.runs(q=state) if run["step"]])
            assert (run["state"], run["pid"]) == ("running", process.pid)
            assert viewer.api.post(f"/runs/{run['id']}/cancel").status_code == 409
        finally:
            process.send_signal(number)
    wait_until(lambda: viewer.client.runs(q=state, state=state))


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("train --env=CartPole-v1 --algorithm=ppo --set=gama=1", 2, "the nearest is 'gamma'"),
        ("train --env=CartPole-v1 --algorithm=ppo --set=gamma", 2, "key=value"),
        ("train --algorithm=ppo", 2, "env: is required"),
        ("train missing.json", 2, "No such file"),
        ("serve --port=0 --import=no_such_module", 2, "could not import 'no_such_module'"),
        ("worker --import=no_such_module", 2, "could not import"),
        ("serve --port=0 --watch=missing", 2, "does not exist"),
        ("download", 2, "either RUN or --env"),
        ("download --env=CartPole-v1", 1, "no runs"),
        ("download --env=CartPole-v1 --checkpoint=9", 2, "goes with RUN"),
        ("evaluate missing", 1, "no such file"),
    ],
)
def test_a_mistake_prints_one_message_and_no_traceback(tmp_path, arguments, status, says):
    result = cli(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert says in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_port_that_is_taken_or_silent_is_named(tmp_path):
    (tmp_path / "spec.json").write_text("{}")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        assert "no answer from" in cli("submit", "spec.json", f"--url=127.0.0.1:{port}", cwd=tmp_path).stderr
        taken.listen()
        assert "already in use" in cli("serve", f"--port={port}", cwd=tmp_path).stderr


@pytest.mark.slow
def test_the_demo_queues_a_comparison_once(tmp_path):
    for _ in range(2):
        with Server(tmp_path, "--workers=0", "--demo") as server:
            wait_until(lambda server=server: len(server.client.runs(tag="demo")) >= 9)
            server.get("/envs")
            runs = server.client.runs()
    assert (len(runs), len({run["group"] for run in runs})) == (9, 3)
