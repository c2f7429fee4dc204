"""Several supervisors and servers on one database, PostgreSQL's troubles, and moving to it."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from sqlalchemy import func, select

from harness import (
    ENDLESS,
    ENVIRONMENT,
    QUICK,
    ROOT,
    TOY_ENVS,
    Server,
    ServerProcess,
    cli,
    cli_json,
    wait_until,
)
from postgres import PASSWORD
from rlboard.app.db import jobs, tables
from rlboard.app.db.location import VARIABLE, open_for
from rlboard.rundir.commands import read_events
from rlboard.rundir.layout import DataFolder
from rlboard.spec.resources import Needs

SPEC = {"env": "CartPole-v1", "algorithm": "ppo"}


def count(database, state):
    with database.connect() as connection:
        return connection.scalar(select(func.count()).where(tables.jobs.c.state == state))


@pytest.mark.slow
def test_four_supervisors_run_each_of_500_jobs_once_through_a_crash(
    database, database_url, tmp_path, request
):
    names, tally = [f"run-{number:03}" for number in range(500)], tmp_path / "tally"
    for name in names:
        (tmp_path / "runs" / name).mkdir(parents=True)
        (tmp_path / "runs" / name / "config.json").write_text("{}")
    tally.touch()
    command = [sys.executable, ROOT / "tests/support/tallying_supervisor.py", tmp_path]
    with ExitStack() as stack:
        supervisors = [
            stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT | {VARIABLE: database_url})
            )
            for _ in range(4)
        ]
        for each in supervisors:
            stack.callback(each.terminate)
        assert [each.stdout.readline() for each in supervisors] == [b"ready\n"] * 4
        with database.begin() as connection:
            jobs.enqueue(connection, dict.fromkeys(names, Needs()))
        if database_url:
            wait_until(lambda: tally.read_text().count("\n") > 50)
            (postgres := request.getfixturevalue("postgres")).crash()
            done = tally.read_text().count("\n")
            postgres.start()
            assert done < 500
        wait_until(lambda: count(database, "finished") == 500)
        assert [each.poll() for each in supervisors] == [None] * 4
    ran, by = zip(*map(str.split, tally.read_text().splitlines()), strict=True)
    assert sorted(ran) == names
    assert len(set(by)) == 4


def test_two_servers_are_one_service_and_outlive_their_database(postgres, tmp_path):
    options, toys = {VARIABLE: postgres.new_database()}, f"--import={TOY_ENVS}"
    with (
        ServerProcess(tmp_path, "--workers=1", toys, **options) as one,
        ServerProcess(tmp_path, "--workers=0", toys, output=tmp_path / "two.txt", **options) as two,
    ):
        run = two.training(ENDLESS)
        worker = psutil.Process(run["pid"])
        assert PASSWORD[:4] not in str([each.environ() for each in (worker, *two.family()[1:])]) + one.output
        one.api.patch(f"/runs/{run['id']}", json={"name": "renamed", "tags": ["x"]})
        two.until(run, name="renamed", tags=["x"])

        def both(method, path, **more):
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda each: each.api.request(method, path, **more), [one, two] * 3))

        answers = both("POST", "/runs", json=QUICK, headers={"Idempotency-Key": "once"})
        [waiting] = {each.json()["runs"][0]["id"] for each in answers}
        for command in ("pause", "resume"):
            assert (
                sorted(each.status_code for each in both("POST", f"/runs/{waiting}/{command}"))
                == [202] + [409] * 5
            )
        assert {each.status_code for each in both("PATCH", f"/runs/{waiting}", json={"notes": "n"})} == {200}

        postgres.crash()
        refusal = two.api.post("/runs", json=QUICK)
        wait_until(lambda: "the database cannot be used" in one.output)
        two.further(run, two.client.run(run)["step"])
        assert two.api.get(f"{two.url}/runs/{run['id']}").status_code == 200
        postgres.start()
        assert (refusal.status_code, PASSWORD[:4] in refusal.text) == (503, False)
        assert two.client.run(run)["pid"] == run["pid"]
        two.client.cancel(run)
        assert one.client.wait(waiting)["state"] == "finished"
        assert [event.kind for event in read_events(Path(run["path"]))] == ["cancel"]
        assert len(one.client.runs()) == 2
    assert not (tmp_path / "rlboard.db").exists()


@pytest.mark.parametrize("version", ["v1", "v2", "v5"])
def test_moving_keeps_every_row(postgres, tmp_path, monkeypatch, version):
    data = DataFolder(shutil.copytree(ROOT / "tests/formats" / version, tmp_path / "data"))

    def rows():
        database = open_for(data)
        with database.connect() as connection:
            kept = (tables.jobs, tables.annotations, tables.submissions, tables.key_choices)
            found = [connection.execute(select(each).order_by(*each.primary_key)).all() for each in kept]
        database.dispose()
        return found

    before, url = rows(), postgres.new_database()
    assert any(before)
    assert cli("move-database", f"--data={data.path}", f"--to={url}").returncode == 0
    monkeypatch.setenv(VARIABLE, url)
    assert rows() == before
    with (database := open_for(data)).begin() as connection:
        jobs.enqueue(connection, {"new": Needs()})
        assert jobs.lock_active(connection, "new").id == max((row.id for row in before[0]), default=0) + 1
    database.dispose()


def test_a_folder_and_its_database_are_never_opened_with_another(postgres, tmp_path):
    data, url = tmp_path / "data", postgres.new_database()

    def error(*arguments, **variables):
        result = cli(*arguments, **variables)
        assert (result.returncode > 0, "Traceback" in result.stderr, "p4ss" in result.stderr) == (
            True,
            False,
            False,
        )
        return result.stderr

    with Server(data, "--workers=0") as server:
        [run] = server.client.submit(SPEC)
        server.api.patch(f"/runs/{run['id']}", json={"name": "kept"})
        assert "stop every server" in error("move-database", f"--data={data}", f"--to={url}")
    assert "rlboard move-database" in error("serve", "--port=0", f"--data={data}", **{VARIABLE: url})
    assert "jobs 1" in cli("move-database", f"--data={data}", **{VARIABLE: url}).stderr
    assert [each["name"] for each in cli_json("list", f"--data={data}", **{VARIABLE: url})] == ["kept"]

    assert f"set {VARIABLE}" in error("serve", "--port=0", f"--data={data}")
    message = error("serve", "--port=0", f"--data={tmp_path / 'other'}", **{VARIABLE: url})
    assert json.loads((data / "database.json").read_text())["id"] in message
    assert "is empty" in error("serve", "--port=0", f"--data={data}", **{VARIABLE: postgres.new_database()})
    assert "are not shown" in cli("list", f"--data={data}").stderr
    for wrong, cause in (
        (url.replace("p4ss", "p4ssed"), "authentication"),
        ("mysql://a:p4ss@b/c", "should be like"),
    ):
        assert cause in error("serve", "--port=0", f"--data={data}", **{VARIABLE: wrong})
