"""Commands print the same with a server as on a data folder that has none."""

import inspect
import json
import re
import shutil

import pytest

from harness import Server, cli
from made_runs import add_weights, log, make_run, set_state
from rlboard import Client
from rlboard.cli.local_client import LocalClient

SPEC = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000}
GRID = {"method": "grid", "base": SPEC, "space": {"gamma": [0.9, 0.95]}}
RANDOM_IDS_AND_TIMES = re.compile(r"(?<=-)[0-9a-f]{8}\b|\d{4}-\d\d-\d\dT[\d:.+]+")


def test_each_method_of_the_local_client_is_one_of_the_clients():
    for name, method in inspect.getmembers(LocalClient, inspect.isfunction):
        if not name.startswith("_"):
            remote = inspect.signature(getattr(Client, name)).parameters
            for parameter in inspect.signature(method).parameters.values():
                if parameter.kind is not parameter.VAR_KEYWORD:
                    assert parameter.name in remote, name
                    assert parameter.default in (parameter.empty, remote[parameter.name].default), name


def run_every_command(data, source):
    """Returns each command's exit status, records and messages, without what differs by chance."""
    transcript = []

    def run(command, status=0):
        result = cli(*command.split(), source, "--format=json", cwd=data.parent)
        assert result.returncode == status, (command, result.stderr)
        messages = [line for line in result.stderr.splitlines() if not line.startswith("Queued in")]
        text = json.dumps([command, json.loads(result.stdout or "null"), messages])
        transcript.append(json.loads(RANDOM_IDS_AND_TIMES.sub("*", text.replace(str(data), "DATA"))))
        return json.loads(result.stdout or "null")

    run("download done -o of-run")
    run("download --env=CartPole-v1 --score=max --where=seed>=0 -o of-env")
    assert (data.parent / "of-run").read_text() == (data.parent / "of-env").read_text() == "done 1000"
    run("download done --checkpoint=7", status=1)
    assert run("prune --days=0 --dry-run") == run("prune --days=0") == [{"run": "done", "bytes": 7}]

    assert len(run("code")) == 2
    assert run("code merge aaaa bbbb --env=Mine-v0")[1]["same_as"] == "aaaa"
    assert run("code split bbbb --env=Mine-v0")[1]["same_as"] is None
    run("code merge aaaa --env=Mine-v0", status=2)

    queued = run("submit spec.json")[0]["id"]
    run("submit bad.json", status=2)
    run(f"set {queued} learning_rate=1e-4")
    run(f"set {queued} gama=1", status=2)
    assert run(f"pause {queued}")[0]["state"] == "paused"
    assert run(f"resume {queued}")[0]["state"] == "queued"
    run(f"checkpoint {queued}", status=1)
    run(f"evaluate-now {queued}", status=1)
    assert run(f"cancel {queued} absent", status=1)[0]["state"] == "cancelled"
    run(f"extend {queued} --steps=1e18", status=2)
    assert run("extend done --steps=500")[0]["steps"] == 1500

    [sweep] = run("submit grid.json")
    run("sweeps")
    assert run(f"sweeps {sweep['id']} pause")[0]["state"] == "paused"
    run(f"sweeps {sweep['id']} resume")
    assert run(f"sweeps {sweep['id']} cancel")[0]["state"] == "cancelled"
    for score, trial in enumerate(sweep["runs"]):
        log(data / "runs" / trial, {1000: score})
        set_state(data / "runs" / trial, "finished")
    assert len(run(f"sweeps {sweep['id']} members --where=gamma>0.92 --score=max")) == 1
    run(f"sweeps {sweep['id']} confirm --top=0", status=2)
    assert len(run(f"sweeps {sweep['id']} confirm --top=1 --seeds=2")) == 2
    return transcript


@pytest.mark.slow
def test_commands_give_the_same_records_with_and_without_a_server(tmp_path):
    local, served = tmp_path / "local" / "data", tmp_path / "served" / "data"
    done = make_run(local / "runs", 100, run_id="done")
    add_weights(done, 1000, validation_return=100)
    (done / "checkpoints" / "state").mkdir()
    (done / "checkpoints" / "state" / "step-1000.safetensors").write_text("7 bytes")
    for version in ("aaaa", "bbbb"):
        make_run(local / "runs", 1, env="Mine-v0", code={"environment": version})
    for name, spec in {"spec": SPEC, "bad": SPEC | {"stps": 1}, "grid": GRID}.items():
        (local.parent / f"{name}.json").write_text(json.dumps(spec))
    shutil.copytree(local.parent, served.parent)

    without_server = run_every_command(local, f"--data={local}")
    with Server(served, "--workers=0") as server:
        with_server = run_every_command(served, f"--url={server.url}")
    for local_result, served_result in zip(without_server, with_server, strict=True):
        assert local_result == served_result
