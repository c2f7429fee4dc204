"""Sweeps, from the request to the leaderboard, with real workers."""

import csv
import io
import json
import os
import signal
from pathlib import Path

import pytest

from harness import (
    ENDLESS,
    QUICK,
    TOY_ENVS,
    Server,
    ServerProcess,
    cli,
    cli_json,
    read_rows,
    wait_until,
    weights_of,
)
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.trainer.checkpoints.weights import read_weights

pytestmark = pytest.mark.slow

SPACE = {"learning_rate": {"log_uniform": [1e-4, 1e-1]}, "n_epochs": {"choice": [1, 2, 4]}}
HELD_OUT = QUICK["evaluation"] | {"test_env_kwargs": {"max_episode_steps": 1}}
BASE = QUICK | {"env": "Fingerprint-v0", "env_kwargs": {"max_episode_steps": 7}, "evaluation": HELD_OUT}
EVERY_ROUND = {"space": SPACE, "interval": 200, "selection": "truncation", "burn_in": 0}
EIGHT = {"method": "pb2", "base": BASE, "population": 8, "seed": 3, **EVERY_ROUND}
THREE = {"method": "pbt", "base": QUICK, "population": 3, **EVERY_ROUND}


@pytest.fixture(scope="module")
def eight(service):
    return service.client.wait_sweep(service.client.submit_sweep(EIGHT))


def rows_of(service, sweep, **query):
    response = service.api.get(f"/sweeps/{sweep['id']}", params={"format": "csv", **query})
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_a_population_of_eight_on_two_slots(service, eight):
    assert (eight["state"], eight["step"], len(eight["runs"])) == ("finished", 4800, 8)
    assert [each["step"] for each in eight["lineage"]] == [200, 200, 400, 400]
    curves = [service.client.metrics(run)["eval_return"] for run in eight["runs"]]
    assert {tuple(each["step"]) for each in curves} == {(200, 400, 600)}
    for copy in eight["lineage"]:
        scores = [each["value"][each["step"].index(copy["step"])] for each in curves]
        assert scores[copy["member"]] <= sorted(scores)[1] < sorted(scores)[-2] <= scores[copy["donor"]]
    last = eight["lineage"][-1]
    run = service.client.run(eight["runs"][last["member"]])
    assert run["params"] == run["params"] | last["params"]
    assert run["events"][-1]["cause"] == f"took over from {eight['runs'][last['donor']]}"
    assert run["warnings"] == []
    assert not list((service.data / "runs").glob("*/checkpoints/state/donor-*"))


def test_one_slot_and_a_crash_give_the_same_lineage_and_weights(service, eight, postgres, tmp_path):
    """On PostgreSQL, where `eight` ran on SQLite."""
    options, database_url = ("--workers=1", "--import", TOY_ENVS), postgres.new_database()
    with ServerProcess(tmp_path, *options, RLBOARD_DATABASE_URL=database_url) as server:
        sweep = server.client.submit_sweep(EIGHT)
        wait_until(lambda: server.client.sweep(sweep)["lineage"])
        for process in server.family():
            process.kill()
        server.process.wait()
    with Server(tmp_path, *options, RLBOARD_DATABASE_URL=database_url) as server:
        sweep = server.client.wait_sweep(sweep)
    assert sweep["lineage"] == eight["lineage"]
    for ours, theirs in zip(sweep["runs"], eight["runs"], strict=True):
        assert weights_of(tmp_path / "runs" / ours) == weights_of(service.data / "runs" / theirs)


def test_a_population_is_one_seed(service, eight):
    client = service.client
    [row] = service.get("/leaderboard", sweep=eight["id"])["rows"]
    assert (row["n"], row["low"], row["score"]) == (1, None, client.run(eight["best"])["scores"]["final"])
    assert (row["verdict"], row["steps"]) == ("one seed: no verdict", eight["step"])
    shared = service.get("/leaderboard", sweep=eight["id"], budget=8 * 400)["rows"]
    assert [row["steps"] for row in shared] == [8 * 400], "its members share a budget"
    assert service.api.get(f"/sweeps/{eight['id']}?goal=min").status_code == 422
    best = service.api.get("/best", params={"env": BASE["env"], "sweep": eight["id"]})
    assert best.headers["X-Run-Id"] == eight["best"]
    validation = {each["run"]: each["validation_return"] for each in eight["members"]}
    assert validation[eight["best"]] == max(validation.values())


def test_the_winning_schedule_is_replayed_on_fresh_seeds(service, tmp_path):
    client = service.client
    sweep = client.wait_sweep(client.submit_sweep(THREE, base=QUICK | {"env": "Aim-v0"}))
    # So that the winner is one whose best weights came from a donor.
    copy = sweep["lineage"][-1]
    for run in set(sweep["runs"]) - {sweep["runs"][copy["member"]]}:
        client.delete(run)
    index = service.data / "runs" / sweep["runs"][copy["member"]] / "checkpoints" / "index.json"
    for best, stages in ((400, False), (600, True)):
        index.write_text(json.dumps(json.loads(index.read_text()) | {"best": best}))
        first, *later = client.sweep(sweep)["schedule"]
        assert ({"step": 400, "member": copy["member"], "params": copy["params"]} in later) == stages
    runs = client.wait(client.confirm_sweep(sweep, seeds=2))
    assert sweep["members"][copy["member"]]["seed"] not in {run["seed"] for run in runs}
    assert [each["step"] for each in runs[0]["schedule"]] == [each["step"] for each in later]
    assert runs[0]["params"] == runs[0]["params"] | first["params"]
    ended_with = read_weights(client.download(runs[0], tmp_path, checkpoint="latest"))[0].params
    assert ended_with == ended_with | later[-1]["params"]
    assert [each["n"] for each in client.leaderboard("Aim-v0", fresh=True)["rows"]] == [2]


def test_each_round_says_who_copied_or_why_nobody_did(service):
    base = QUICK | {"env": "Aim-v0", "steps": 400, "evaluation": QUICK["evaluation"] | {"goal": "min"}}
    spec = {"method": "pbt", "base": base, "space": SPACE, "population": 2, "interval": 100, "burn_in": 300}
    sweep = service.client.wait_sweep(service.client.submit_sweep(spec))
    assert [each["reason"] for each in sweep["rounds"][:2]] == ["The burn-in lasts until step 300."] * 2
    last = sweep["rounds"][2]
    curves = [service.client.metrics(run)["eval_return"]["value"] for run in sweep["runs"]]
    assert last["scores"] == pytest.approx([curve[2] for curve in curves])
    assert last["copied"] == [copy["member"] for copy in sweep["lineage"]]
    assert (last["reason"] is None) == bool(last["copied"])
    assert [row["step"] for row in rows_of(service, sweep, table="rounds")] == ["100", "200", "300"]
    assert "Nobody copied. The burn-in lasts" in service.api.get(f"{service.url}/sweeps/{sweep['id']}").text
    printed = cli("sweeps", sweep["id"], "rounds", "--data", service.data, COLUMNS="250").stdout
    assert "The burn-in lasts" in printed


def test_each_member_has_its_gap_in_csv(service, eight):
    rows = rows_of(service, eight)
    assert [row["run"] for row in rows] == eight["runs"]
    for row in rows:
        seen, unseen, gap = (float(row[key]) for key in ("seen_return", "test_return", "generalisation_gap"))
        assert abs(unseen) <= 1
        assert gap == pytest.approx(seen - unseen)
        assert service.client.run(row["run"])["generalisation"] == {"train": seen, "test": unseen, "gap": gap}
    assert [int(row["donor"]) for row in rows_of(service, eight, table="lineage")] == [
        each["donor"] for each in eight["lineage"]
    ]


def test_it_goes_on_when_members_fail_or_are_cancelled(service):
    client = service.client
    sweep = client.submit_sweep(THREE, base=QUICK | {"env_kwargs": {"delay": 0.001}}, population=4)
    dropped, doomed = sweep["runs"][2:]
    client.cancel(dropped)
    client.pause(doomed)
    path = Path(service.until(doomed, state="paused")["path"], "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env_kwargs": {"fault": "raise"}}))
    client.resume(doomed)
    sweep = client.wait_sweep(sweep)
    assert [each["state"] for each in sweep["members"]] == ["finished", "finished", "cancelled", "failed"]
    assert (sweep["state"], sweep["best"] in sweep["runs"][:2]) == ("finished", True)
    assert [{each["member"], each["donor"]} for each in sweep["lineage"]] == [{0, 1}] * 2


def test_pause_resume_cancel_and_delete(service_on_each):
    service, client = service_on_each, service_on_each.client
    sweep = client.submit_sweep(THREE, base=ENDLESS | {"steps": 50_000}, interval=100)
    pid = wait_until(lambda: client.run(sweep["runs"][0])["pid"])
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: client.sweep(sweep)["lineage"])
    for refused in (client.delete_sweep, client.confirm_sweep, client.resume_sweep):
        with pytest.raises(WrongState):
            refused(sweep)
    assert service.api.patch(f"/runs/{sweep['runs'][0]}", json={"params": {"gamma": 0.5}}).status_code == 409

    client.pause_sweep(sweep)
    wait_until(lambda: {each["state"] for each in client.sweep(sweep)["members"]} == {"paused"})
    rounds = len(client.resume_sweep(sweep)["lineage"])
    wait_until(lambda: len(client.sweep(sweep)["lineage"]) > rounds + 1)
    client.cancel_sweep(sweep)
    assert {each["state"] for each in client.wait_sweep(sweep)["members"]} == {"cancelled"}
    for run in sweep["runs"]:
        steps = [row["step"] for row in read_rows(service.data / "runs" / run)]
        assert steps == sorted(set(steps))

    client.delete_sweep(sweep)
    assert client.runs(sweep=sweep["id"]) == []
    with pytest.raises(NotFound):
        client.sweep(sweep)


def test_a_damaged_sweep_file_pauses_its_population_and_nothing_else(service):
    client = service.client
    sweep = client.submit_sweep(THREE, base=ENDLESS | {"steps": 200}, interval=100)
    path = service.data / "sweeps" / f"{sweep['id']}.json"
    sound = path.read_bytes()
    path.write_text("{")
    for run in sweep["runs"]:
        service.until(run, state="paused")
    assert "damaged" in service.api.get(f"/sweeps/{sweep['id']}").json()["detail"]
    assert client.wait(client.submit(QUICK))[0]["state"] == "finished"
    path.write_bytes(sound)
    assert len(client.wait_sweep(client.resume_sweep(sweep))["lineage"]) == 1
    path.write_text("{")
    client.delete_sweep(sweep)
    assert (path.exists(), client.runs(sweep=sweep["id"])) == (False, [])


def test_a_grid_from_the_command_line(service, tmp_path):
    base = QUICK | {"env": "Coin-v0", "seeds": [0, 1]}
    spec = {"method": "grid", "base": base, "space": {"learning_rate": [1e-9, 0.02]}}
    (tmp_path / "grid.json").write_text(json.dumps(spec))
    [sweep] = cli_json("submit", tmp_path / "grid.json", "--url", service.url, "--wait")
    assert (sweep["state"], sweep["lineage"]) == ("finished", [])
    rows = service.get("/leaderboard", sweep=sweep["id"])["rows"]
    assert [(row["n"], set(row["runs"])) for row in rows] == [
        (2, set(sweep["runs"][at:][:2])) for at in (2, 0)
    ]
    table = cli("sweeps", sweep["id"], "--data", service.data, COLUMNS="250").stdout
    assert all(text in table for text in ("learning_rate", "1e-09", *sweep["runs"]))
    again = cli_json("sweeps", sweep["id"], "confirm", "--top=1", "--seeds=1", "--url", service.url, "--wait")
    assert [run["params"]["learning_rate"] for run in again] == [0.02]


def test_a_sweep_is_queued_once_and_whole_or_not_at_all(viewer):
    spec = THREE | {"base": {"env": "CartPole-v1", "algorithm": "ppo"}, "interval": 10_000}
    first, second = (
        viewer.api.post("/sweeps", json=spec, headers={"Idempotency-Key": "k"}) for _ in range(2)
    )
    assert (first.status_code, first.json()["state"], first.json()["id"]) == (
        201,
        "queued",
        second.json()["id"],
    )
    with pytest.raises(InvalidInput, match=r"space\.net_arch: gives a network"):
        viewer.client.submit_sweep(method="grid", base=spec["base"], space={"net_arch": [[8], [4096] * 8]})
    assert (len(viewer.client.sweeps()), len(viewer.client.runs())) == (1, 3)
