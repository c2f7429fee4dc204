"""A study gives the same verdict and runs however it is run. `test_ray.py` has it on Ray."""

import json
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from harness import ENVIRONMENT, RLBOARD, TOY_ENVS, Server, ServerProcess, cli_json, wait_until
from studies_at_work import STUDY, outcome_of, record_of

pytestmark = pytest.mark.slow


@contextmanager
def worker(data, slots, **variables):
    command = [*RLBOARD, "worker", f"--workers={slots}", f"--data={data}", f"--import={TOY_ENVS}"]
    with subprocess.Popen(command, env=ENVIRONMENT | variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            log = process.communicate()[1]
    assert "Traceback" not in log, log


def submit(data, **variables):
    (spec := data / "study.json").write_text(json.dumps(STUDY))
    cli_json("submit", spec, f"--data={data}", f"--import={TOY_ENVS}", **variables)
    [record] = data.glob("studies/*.json")
    return record.stem


def ended(data, study_id):
    """Waits by reading the record alone, so that no other process can help the study on."""
    wait_until(lambda: not record_of(data, study_id).is_open, seconds=240)
    assert sorted(path.name for path in data.glob("runs/[!.]*")) == sorted(record_of(data, study_id).runs)
    return outcome_of(data, study_id)


@pytest.fixture(scope="module")
def on_two_slots(tmp_path_factory):
    study_id = submit(data := tmp_path_factory.mktemp("worker-alone"))
    with worker(data, 2):
        return ended(data, study_id)


def test_a_worker_with_no_server_takes_every_look(on_two_slots):
    decision, scores, runs, _ = on_two_slots
    assert (decision.outcome, decision.remaining) == ("undecided", ["quick", "twin"])
    assert len(scores["frozen"]) < len(scores["quick"]) == len(scores["twin"]) == 6
    assert len(set(runs)) == sum(map(len, scores.values()))


def test_on_one_slot_and_through_a_sigkill_of_the_server(on_two_slots, tmp_path):
    options = ("--workers=1", "--import", TOY_ENVS)
    with ServerProcess(tmp_path, *options) as server:
        study = server.client.submit_study(STUDY)
        wait_until(lambda: len(record_of(tmp_path, study["id"]).runs) > len(study["runs"]))
        for process in server.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.process.wait()
    assert record_of(tmp_path, study["id"]).is_open
    with Server(tmp_path, *options) as server:
        assert ended(tmp_path, study["id"]) == on_two_slots
        assert server.client.study(study)["verdicts"]["Studied-v0"]["outcome"] == "undecided"


def test_on_postgresql_with_two_workers(on_two_slots, postgres, tmp_path):
    variables = {"RLBOARD_DATABASE_URL": postgres.new_database()}
    study_id = submit(tmp_path, **variables)
    with worker(tmp_path, 1, **variables), worker(tmp_path, 1, **variables):
        assert ended(tmp_path, study_id) == on_two_slots
