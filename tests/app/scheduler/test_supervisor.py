"""Real supervisors and workers, and the ways in which they end."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness import (
    ENDLESS,
    QUICK,
    RLBOARD,
    TOY_ENVS,
    Server,
    ServerProcess,
    cli_json,
    is_alive,
    read_rows,
    wait_until,
)
from rlboard import InvalidInput, WrongState
from rlboard.app.scheduler.process import default_slots
from rlboard.app.services.children.probe import EnvProbe
from rlboard.rundir.commands import read_events
from rlboard.rundir.status import read_status
from rlboard.spec.env_spec import EnvSpec

HANGS = ENDLESS | {"env_kwargs": {"fault": "hang"}}


def training(server, spec):
    run = server.training(spec)
    if spec is HANGS:
        wait_until(lambda: "hanging" in server.client.logs(run))
    return server.client.run(run)


def test_default_slots():
    assert [default_slots(cores) for cores in (1, 2, 4, 16)] == [1, 2, 3, 15]


@pytest.mark.slow
def test_slots_limit_what_runs_and_a_cancel_frees_one(service):
    runs = service.client.submit(ENDLESS, seeds=[0, 1, 2, 3])
    first, second = (service.until(run, state="running") for run in runs[:2])
    assert len({first["pid"], second["pid"], service.process.pid}) == 3
    wait_until(lambda: service.client.run(first)["step"])
    assert service.client.run(runs[2])["state"] == "queued"
    assert service.client.cancel(runs[3])["state"] == "cancelled"
    with pytest.raises(WrongState, match="cancel it first"):
        service.client.delete(first)

    worker = psutil.Process(first["pid"])
    service.client.cancel(first)
    cancelled = service.until(first, state="cancelled", pid=None)
    assert not is_alive(worker)
    assert cancelled["best"] is not None
    service.until(runs[2], state="running")
    service.client.wait([service.client.cancel(run) for run in runs[1:3]])
    assert service.client.run(runs[3])["step"] == 0
    with pytest.raises(WrongState, match="cancelled"):
        service.client.cancel(first)


@pytest.mark.slow
def test_a_worker_that_hangs_is_killed_with_its_children_on_cancel(service):
    run = training(service, HANGS)
    worker = psutil.Process(run["pid"])
    [child] = worker.children()
    assert service.client.wait(service.client.cancel(run))["state"] == "cancelled"
    wait_until(lambda: not is_alive(worker) and not is_alive(child))


def test_a_run_that_raises_fails_with_its_traceback(service):
    [run] = service.client.wait(service.client.submit(QUICK, env_kwargs={"fault": "raise"}))
    assert (run["state"], run["error"]) == ("failed", "RuntimeError: the <b>wheel</b> fell off")
    assert "toy_envs.py" in run["traceback"]
    assert "Traceback" in service.client.logs(run)
    page = service.api.get(f"{service.url}/runs/{run['id']}").text
    assert "Traceback (most recent call last)" in page
    assert "&lt;b&gt;wheel" in page
    assert "<b>wheel" not in page


@pytest.mark.slow
def test_an_environment_that_crashes_or_hangs_when_made_is_refused(service):
    with pytest.raises(InvalidInput, match="crashed"):
        service.client.submit(QUICK, env_kwargs={"fault": "crash_at_start"})
    assert service.client.wait(service.client.submit(QUICK, seed=77))[0]["state"] == "finished"
    with pytest.raises(InvalidInput, match="took more than"):
        EnvProbe([TOY_ENVS], timeout=1).inspect(EnvSpec("Toy-v0", {"fault": "hang_at_start"}))


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_the_next_start_goes_on_from_where_it_was(tmp_path):
    with ServerProcess(tmp_path, "--workers=2", "--import", TOY_ENVS, RLBOARD_GRACE_SECONDS="2") as server:
        run, hung = training(server, ENDLESS), training(server, HANGS)
        family = server.family()
        with server.api.stream("GET", "/events"):
            assert server.press_ctrl_c() == 0
        assert len(family) >= 6
        assert not list(filter(is_alive, family))
    folder = Path(run["path"])
    interrupted = read_rows(folder)
    assert [read_status(Path(each["path"])).state for each in (run, hung)] == ["queued", "queued"]

    with Server(tmp_path, "--workers=1", "--import", TOY_ENVS) as server:
        server.until(run, state="running")
        wait_until(lambda: server.client.run(run)["step"] > interrupted[-1]["step"])
        steps = server.client.metrics(run)["train_return"]["step"]
    assert steps == sorted(set(steps))
    assert read_rows(folder)[: len(interrupted)] == interrupted
    assert not (folder / "attempts").exists()
    [event] = read_events(folder)
    assert (event.kind, event.cause) == ("recover", "the service was stopped")


@pytest.mark.slow
def test_killing_the_supervisor_or_the_server_leaves_no_worker(tmp_path):
    with ServerProcess(tmp_path, "--workers=1", "--import", TOY_ENVS) as server:
        run = training(server, ENDLESS)
        supervisor = psutil.Process(read_status(Path(run["path"])).supervisor.pid)
        family = supervisor.children(recursive=True)
        supervisor.kill()
        wait_until(lambda: not any(map(is_alive, family)))
        server.until(run, state="queued", pid=None)
        assert server.until(run, state="running")["pid"] != run["pid"]

        family = server.family()
        server.process.kill()
        server.process.wait()
        wait_until(lambda: not any(map(is_alive, family)))


@pytest.mark.slow
def test_a_worker_alone_trains_what_was_queued_without_a_server(tmp_path):
    (tmp_path / "spec.json").write_text(json.dumps(QUICK))
    options = [f"--data={tmp_path}", f"--import={TOY_ENVS}"]
    (tmp_path / "random.py").write_text("raise SystemExit('a stray file was imported')")
    script = Path(sys.executable).with_name("rlboard")
    with subprocess.Popen([script, "worker", "--workers=1", *options], cwd=tmp_path) as worker:
        try:
            [run] = cli_json("submit", tmp_path / "spec.json", "--wait", *options)
            family = psutil.Process(worker.pid).children(recursive=True)
        finally:
            worker.send_signal(signal.SIGINT)
    assert (run["state"], run["step"], worker.returncode) == ("finished", 600, 0)
    assert not any(map(is_alive, family))


@pytest.mark.slow
def test_a_run_whose_only_supervisor_died_can_be_cancelled(tmp_path):
    with Server(tmp_path, "--workers=0", "--import", TOY_ENVS) as server:
        with subprocess.Popen([*RLBOARD, "worker", f"--data={tmp_path}", f"--import={TOY_ENVS}"]) as worker:
            try:
                run = training(server, ENDLESS)
            finally:
                worker.kill()
        assert server.client.cancel(run)["state"] == "cancelled"


def is_a_hanging_probe(process):
    """What a probe prints reaches the server's log only once it has answered, so this reads its own file."""
    with suppress(OSError):
        is_probe = b"probe_process" in Path(f"/proc/{process.pid}/cmdline").read_bytes()
        return is_probe and "hanging" in Path(f"/proc/{process.pid}/fd/2").read_text()
    return False


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_server_ends_an_environment_that_hangs_when_made(tmp_path, number):
    with ServerProcess(tmp_path, "--workers=0", "--import", TOY_ENVS) as server, ThreadPoolExecutor() as pool:
        for _ in range(2):
            pool.submit(server.api.post, "/runs", json=QUICK | {"env_kwargs": {"fault": "hang_at_start"}})
        wait_until(lambda: any(map(is_a_hanging_probe, server.family())))
        family = server.family()
        server.process.send_signal(number)
        wait_until(lambda: not any(map(is_alive, family)), seconds=30)
