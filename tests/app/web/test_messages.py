"""Refusals and pages that say what is wrong, and no more."""

import html
import json
import re
import subprocess
import sys

import pytest

from harness import ENVIRONMENT, QUICK, cli, wait_until, write_run
from made_runs import extend, log, make_run
from rlboard.rundir.status import record_end

CARTPOLE = {"env": "CartPole-v1", "algorithm": "ppo"}


def grid(space, **base):
    return {"method": "grid", "base": CARTPOLE | base, "space": space}


def text_of(server, path):
    answer = wait_until(lambda: (found := server.api.get(server.url + path)).is_success and found)
    return " ".join(re.sub(r"<[^>]*>", " ", answer.text).split())


@pytest.mark.parametrize(
    ("route", "body", "said", "unsaid"),
    [
        ("/runs", CARTPOLE | {"params": {"zzzzzz": 1}}, "choose from learning_rate", "nearest"),
        ("/runs", CARTPOLE | {"steps": "100.000"}, "no point, such as 100000", "Value error"),
        ("/runs", CARTPOLE | {"steps": "many"}, "steps: should be a whole number, got 'many'", "parse"),
        ("/runs", CARTPOLE | {"steps": 2.5}, "steps: should be a whole number, got 2.5", "fractional"),
        ("/runs", CARTPOLE | {"params": {"gamma": "x"}}, "gamma: should be a number, got 'x'", "parse"),
        ("/runs", CARTPOLE | {"evaluation": 3}, "evaluation: should be a JSON object", "instance"),
        ("/sweeps", grid({"algorithm": ["ppo", "dqn"], "n_epochs": [2]}), "n_epochs: for dqn: ", "nearest"),
        ("/sweeps", grid({"gamma": {"uniform": [0, 0.5, 1]}}), "should be two numbers", "Tuple"),
        ("/sweeps", grid({"gamma": {"uniform": [0]}}), "should be two numbers", "is required"),
    ],
)
def test_a_refusal_leads_to_the_mistake(viewer, route, body, said, unsaid):
    detail = viewer.api.post(route, json=body).json()["detail"]
    assert said in detail
    assert unsaid not in detail


def test_an_algorithm_may_be_in_capitals_and_a_budget_have_an_exponent(viewer, tmp_path):
    [run] = viewer.client.submit(CARTPOLE | {"algorithm": "DQN"})
    assert (run["algorithm"], run["name"]) == ("dqn", "dqn on CartPole-v1")
    assert viewer.api.get("/leaderboard?budget=1e4").status_code == 200
    assert viewer.api.get("/leaderboard?budget=100.000").status_code == 422
    write_run(tmp_path / "runs" / "one", [1, 2], env="E")
    assert cli("compare", "--data", tmp_path, "--budget=1e2").returncode == 0
    assert cli("compare", "--data", tmp_path, "--budget=100.000").returncode == 2


@pytest.mark.parametrize(
    ("route", "body", "fields"),
    [
        ("runs", CARTPOLE, []),
        ("runs", {"algorithm": "ppo", "steps": 0, "params": {"gamma": 2}}, ["env", "steps", "params.gamma"]),
        ("runs", CARTPOLE | {"steps": "x", "schedule": [{"step": 10**7, "params": {"gamma": 0}}]}, ["steps"]),
        (
            "sweeps",
            grid({"gamma": {"uniform": [1]}, "gama": [1]}, steps=0, env="Nowhere-v0"),
            ["base.steps", "space.gamma.uniform", "space.gama", "base.env"],
        ),
    ],
)
@pytest.mark.slow
def test_the_form_is_told_every_mistake_and_none_that_follows_from_another(empty_server, route, body, fields):
    answer = empty_server.api.post(f"{empty_server.url}/submit/problems/{route}", json=body)
    assert [each["field"] for each in answer.json()["problems"]] == fields
    assert empty_server.client.runs() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("SELECT 'é',\n  nmae FROM runs", "line 2, column 3"),
        ("SELECT 'é' FROM runs x y", "line 1, column 24"),
    ],
)
def test_an_sql_error_has_its_position(viewer, query, place):
    assert place in viewer.api.get("/sql", params={"query": query}).json()["detail"]


def test_a_grid_names_its_algorithms_lists_its_trials_and_says_why_they_failed(viewer):
    sweep = viewer.api.post("/sweeps", json=grid({"algorithm": ["ppo", "dqn"]})).json()
    assert sweep["name"] == "grid of ppo/dqn on CartPole-v1"
    assert text_of(viewer, f"/sweeps/{sweep['id']}").count("seed 0") == 2
    for run_id in sweep["runs"]:
        record_end(viewer.data / "runs" / run_id, "failed", "the simulator is gone")
    assert "2 runs failed : the simulator is gone" in text_of(viewer, f"/sweeps/{sweep['id']}")


def test_an_extended_run_took_the_time_that_it_trained(viewer):
    folder = make_run(viewer.data / "runs", 5)
    extend(folder, {2000: 6})
    log(folder, {2000: 40}, "seconds/learning")
    log(folder, {2000: 2}, "seconds/acting")
    times = {"started_at": "2026-01-01T00:00:00+00:00", "finished_at": "2026-01-02T00:01:00+00:00"}
    (folder / "status.json").write_text(json.dumps({"state": "finished", **times}))
    assert "Took 42 s" in text_of(viewer, f"/runs/{folder.name}")


def test_history_keeps_the_failure_of_a_run_that_was_resumed(viewer):
    folder = make_run(viewer.data / "runs", {100: 5})
    record_end(folder, "failed", "the simulator is gone")
    text_of(viewer, f"/runs/{folder.name}")
    viewer.client.resume(folder.name)
    history = text_of(viewer, f"/runs/{folder.name}").partition("History")[2]
    assert "failed the simulator is gone resume" in history


def test_a_folder_refuses_keys_that_no_run_in_it_has(viewer):
    (viewer.watched / "log.csv").write_text("tick,gain\n1,2\n2,3\n")

    def choose(**keys):
        return viewer.api.patch("/folders", params={"path": str(viewer.watched)}, json=keys)

    assert [each["cause"] for each in choose(step_key="tock", return_key="gian").json()["problems"]] == [
        "no run here has the key 'tock'; the keys are tick, gain",
        "no run here has the key 'gian'; the keys are gain, tick",
    ]
    assert choose(step_key="tick", return_key="gain").json()["runs"] == 1


def test_aggregate_ranks_only_fresh_seeds_when_asked(empty_server):
    runs = empty_server.data / "runs"
    make_run(runs, 111, run_id="tried")
    group = wait_until(empty_server.client.runs)[0]["group"]
    make_run(runs, 222, seed=1, confirms=group)
    wait_until(lambda: len(empty_server.client.runs()) == 2)
    fresh = text_of(empty_server, "/aggregate?normalize=none&fresh=true")
    assert ("222" in fresh, "111" in fresh) == (True, False)


@pytest.mark.slow
def test_the_snippet_of_a_run_on_an_imported_environment_runs(service, tmp_path):
    [run] = service.client.wait(service.client.submit(QUICK))
    page = service.api.get(f"{service.url}/runs/{run['id']}").text
    [snippet] = re.findall(r">(import sys\n[^<]*)<", page)
    command = [sys.executable, "-c", html.unescape(snippet)]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    # The snippet plays an episode with no seed, in which each of ten steps pays 0 or 1.
    assert 0 <= float(done.stdout.splitlines()[-1]) <= 10
