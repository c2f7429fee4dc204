"""A queued script's process: how it ends, and what it leaves behind."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from harness import ServerProcess, is_alive, read_rows, wait_until
from rlboard.app.db import location, offers
from rlboard.rundir.layout import DataFolder
from rlboard.spec.resources import Needs, Offer

SCRIPT = Path(__file__).parents[2] / "support" / "queued_script.py"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    (folder / "train.py").write_bytes(SCRIPT.read_bytes())
    (folder / "scripts.toml").write_text(f"""
        [toy]
        command = ["{sys.executable}", "train.py", "{{action}}", "{{env}}", "{{seed}}"]
        params = {{action = "succeed"}}
        cwd = "{{run_dir}}"
    """)
    options = f"--scripts={folder / 'scripts.toml'}", "--workers=1", "--hang-seconds=1.5"
    variables = {"RLBOARD_TOKEN": "a-long-enough-token-0123456789", "RLBOARD_GRACE_SECONDS": "1"}
    with ServerProcess(folder / "data", *options, **variables) as server:
        yield server


def submit(server, action, **fields):
    spec = {"env": "Maze-v0", "algorithm": "toy", "params": {"action": action}, **fields}
    [run] = server.client.submit(spec)
    return run, server.data / "runs" / run["id"]


def pid_in(path):
    return int(wait_until(lambda: path.exists() and path.read_text()))


def returns(folder):
    return [row["train_return"] for row in read_rows(folder)]


def waiting_processes(folder, other_than=None):
    """The script and its daemon, once its row has reached the run."""
    [pid] = wait_until(lambda: (found := returns(folder)) != [other_than] and found)
    return psutil.Process(int(pid)), psutil.Process(pid_in(folder / "output/daemon"))


@pytest.mark.slow
def test_a_script_finishes_with_its_metrics_and_weights_and_leaves_no_process(server):
    run, folder = submit(server, "succeed", resources={"cpus": 3})
    run = server.until(run, state="finished")
    assert (run["scores"]["final"], run["step"], run["warnings"]) == (2, 200, [])
    assert not psutil.pid_exists(pid_in(folder / "output/daemon"))
    variables = json.loads((folder / "output/variables").read_text())
    assert server.token not in str(variables)
    assert (variables["OMP_NUM_THREADS"], variables.get("PYTHONSAFEPATH")) == ("3", None)
    assert server.api.get(f"/runs/{run['id']}/checkpoints/best").content == b"weights"
    assert "/checkpoints/output/model.pt" in server.api.get(f"{server.url}/runs/{run['id']}").text
    assert all(other["algorithm"] == "toy" for other in server.client.runs())


@pytest.mark.slow
def test_a_failure_has_the_exit_status_and_the_last_lines(server):
    run, folder = submit(server, "fail")
    run = server.until(run, state="failed")
    cause = "ValueError: no such maze, with --api-key [hidden]"
    assert run["error"] == f"its script exited with status 1: {cause}"
    assert run["traceback"].startswith("20%\nTraceback")
    assert returns(folder) == [3]


@pytest.mark.slow
def test_start_run_joins_the_queued_run(server):
    run, folder = submit(server, "start_run", seed=4)
    run = server.until(run, state="finished")
    assert (run["env"], run["seed"], run["params"]) == ("Maze-v0", 4, {"action": "start_run"})
    assert (run["scores"]["final"], run["best"]["step"]) == (1.5, 10)
    assert f"{run['id']} running\n" in (folder / "worker.log").read_text()


@pytest.mark.slow
def test_a_killed_script_starts_anew_and_a_cancel_ends_it_though_it_ignores_sigterm(server):
    run, folder = submit(server, "wait")
    script, daemon = waiting_processes(folder)
    for attempt, victim in enumerate(["script", "keeper", "worker", "supervisor"], 1):
        status = json.loads((folder / "status.json").read_text())
        pids = {"script": script.pid, "keeper": script.ppid()}
        os.kill(pids.get(victim) or status[victim]["pid"], signal.SIGKILL)
        wait_until(lambda earlier=(script, daemon): not any(map(is_alive, earlier)))
        earlier = script.pid
        script, daemon = waiting_processes(folder, other_than=earlier)
        assert returns(folder / f"attempts/{attempt}") == [earlier]
    # Silent for longer than --hang-seconds.
    time.sleep(2)
    assert is_alive(script)
    server.client.cancel(run)
    run = server.until(run, state="cancelled")
    assert not is_alive(script)
    assert not is_alive(daemon)
    assert run["warnings"] == [
        "its script was started anew; the files of 4 earlier attempts are in attempts/"
    ]
    assert "ignoring SIGTERM" in (folder / "worker.log").read_text()


def test_a_job_needs_a_worker_that_has_its_script(tmp_path):
    database, needs = location.open_for(DataFolder(tmp_path)), Needs(script="toy")
    assert "do not run on Ray" in Offer(is_cluster=True).why_not(needs)[1]
    with database.begin() as connection:
        offers.announce(connection, "laptop", Offer((8000,)))
        cause = "no known worker has the script toy; start one with --scripts"
        assert offers.why_not(connection, needs) == ("algorithm", cause)
        offers.announce(connection, "desktop", Offer(scripts=("other", "toy")))
        assert offers.why_not(connection, needs) is None
        assert offers.why_not(connection, Needs("cuda", script="toy"))[0] == "device"
        offers.announce_scripts(connection, "laptop", ["toy"])
        assert offers.why_not(connection, Needs("cuda", script="toy")) is None
    database.dispose()
