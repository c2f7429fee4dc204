"""A `tpe` sweep that trains: with a server and two slots, and with one worker alone that is killed."""

import json
import subprocess
from contextlib import suppress

import psutil
import pytest

from harness import ENVIRONMENT, RLBOARD, TOY_ENVS, cli, cli_json, wait_until, weights_of

pytestmark = pytest.mark.slow

TUNING = {
    "method": "tpe",
    "base": {
        "env": "Toy-v0",
        "algorithm": "dqn",
        "steps": 240,
        "params": {"net_arch": [8], "learning_starts": 20, "train_freq": 2},
        "evaluation": {"every": 40, "episodes": 3, "validation_episodes": 1, "test_episodes": 1},
    },
    "space": {
        "learning_rate": [1e-9, 0.02, 0.03, 0.04, 0.05],
        "batch_size": [8, 32],
        "buffer_size": [16, 200],
    },
    "trials": 20,
    "prune": True,
    "study": {"top": 1, "seeds": 2},
}


@pytest.fixture(scope="module")
def tuned(service):
    sweep = service.client.wait_sweep(service.client.submit_sweep(TUNING))
    yield sweep
    service.client.delete_sweep(sweep)


def test_a_tuning_prunes_passes_over_refused_points_and_ends_in_a_verdict(service, tuned):
    assert (tuned["state"], len(tuned["runs"])) == ("finished", 15)
    assert tuned["ended_early"] == "it has tried every point of its space"
    assert {each["cause"] for each in tuned["refused"]} == {
        "params: batch_size (32) exceeds buffer_size (16)"
    }
    pruned = [member for member in tuned["members"] if member["state"] == "pruned"]
    assert pruned
    assert all(
        each["trial"] >= 10 and 80 <= each["step"] < 240 and each["test_return"] is None for each in pruned
    )
    assert len(service.client.runs(sweep=tuned["id"], state="pruned")) == len(pruned)
    assert service.api.post(f"/runs/{pruned[0]['run']}/extend", json={"steps": 5}).status_code == 409
    assert tuned["importances"].keys() == TUNING["space"].keys()
    study = service.client.study(tuned["study"])
    assert tuned["verdict"] == study["verdicts"]["Toy-v0"]
    assert service.api.get("/best", params={"sweep": tuned["id"]}).headers["X-Run-Id"] == tuned["best"]
    assert tuned["best"] in study["runs"]

    page = service.api.get(f"{service.url}/sweeps/{tuned['id']}").text
    assert all(f'data-key="{key}"' in page for key in ("verdict", "refused", "importances", "best-params"))
    assert 'data-key="pruned"' in service.api.get(f"{service.url}/runs/{pruned[0]['run']}").text
    rows = cli_json("sweeps", tuned["id"], "importances", "--url", service.url)
    assert {row["parameter"]: row["importance"] for row in rows} == tuned["importances"]
    for table, header in (("importances", "parameter,importance"), ("refused", "cause,params.")):
        assert service.api.get(f"/sweeps/{tuned['id']}?format=csv&table={table}").text.startswith(header)


def test_one_worker_with_no_server_gives_the_same_through_a_kill(service, tuned, tmp_path):
    (spec := tmp_path / "tuning.json").write_text(json.dumps(TUNING))
    data, imports = tmp_path / "data", ("--import", TOY_ENVS)
    submitted = cli("submit", spec, "--data", data, *imports, "--format=json")
    assert "24 runs of 240 steps" in submitted.stderr
    [sweep] = json.loads(submitted.stdout)

    def work_until(is_far_enough):
        command = [*RLBOARD, "worker", f"--data={data}", "--workers=1", *map(str, imports)]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as worker:
            try:
                wait_until(is_far_enough)
            finally:
                for process in [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    def record(folder):
        return next((json.loads(path.read_text()) for path in (data / folder).glob("*.json")), {})

    work_until(lambda: len(record("sweeps")["runs"]) > 10)
    work_until(lambda: not record("studies").get("is_open", True))
    members = cli_json("sweeps", sweep["id"], "--data", data)
    for ours, theirs in zip(members, tuned["members"], strict=True):
        assert ours | {"run": ""} == theirs | {"run": ""}
        assert weights_of(data / "runs" / ours["run"]) == weights_of(service.data / "runs" / theirs["run"])
    [ended] = cli_json("sweeps", "--data", data)
    for field in ("state", "verdict", "refused", "best_params", "importances"):
        assert ended[field] == tuned[field]
