"""Scoring finished runs again on one task. The worker's part is done in the test's process."""

import json
import shutil

import pytest

import priced_envs
from harness import Server, cli_json, train_here
from made_runs import add_weights, extend, make_run, set_state
from rlboard.app.db import jobs
from rlboard.app.db.location import open_for
from rlboard.errors import RlboardError
from rlboard.rundir.config import read_run_config
from rlboard.rundir.evaluations import evaluation_folders, read_played
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.status import record_end
from rlboard.trainer.run.rescore import score_again
from rlboard.trainer.run.state import WorkerHooks

pytestmark = pytest.mark.slow

SPEC = {
    "env": "Stall-v0",
    "algorithm": "a2c",
    "backend": "torch",
    "steps": 12,
    "params": {"n_envs": 1, "net_arch": [2]},
    "evaluation": {"every": 12, "episodes": 1, "validation_episodes": 1, "test_episodes": 2},
}
TRAINED = {
    "cheap": {"env_kwargs": {"price": 1}, "info": {"cost": "sum"}},
    "dear": {"env_kwargs": {"price": 100}},
    "stacked": {"wrappers": [{"name": "FrameStackObservation", "kwargs": {"stack_size": 2}}]},
    "short": {"wrappers": [{"name": "TimeLimit", "kwargs": {"max_episode_steps": 2}}]},
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    data = tmp_path_factory.mktemp("originals")
    for name, fields in TRAINED.items():
        folder = train_here(data, SPEC | fields)
        set_state(folder, "finished")
        folder.rename(data / name)
    return data


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("scored"), "--workers=0", "--import", priced_envs.__file__) as server:
        yield server


@pytest.fixture
def server(shared, originals):
    (shared.data / "runs").mkdir(exist_ok=True)
    for name in TRAINED:
        # Moved in whole, or a scan could take the subfolders of a half-made copy for runs.
        shutil.copytree(originals / name, shared.data / name).rename(shared.data / "runs" / name)
        shared.client.run(name)
    yield shared
    assert not shared.client.bulk("delete", shared.client.runs())["failed"]


def post(server, runs, status=201, name="winter", **fields):
    response = server.api.post("/evaluations", json={"runs": runs, "name": name, **fields})
    assert response.status_code == status, response.text
    return response.json()


def queued_jobs(server):
    database = open_for(DataFolder(server.data))
    with database.connect() as connection:
        found = jobs.active_run_ids_unlocked(connection)
    database.dispose()
    return found


def play(server, *runs):
    for run in runs:
        for folder in evaluation_folders(server.data / "runs" / run):
            if not (folder / "status.json").exists():
                score_again(folder, read_run_config(folder), lambda: False, WorkerHooks())
                record_end(folder, "finished")
        server.client.run(run)


def board(server, **options):
    return server.get("/leaderboard", env="Stall-v0", **{"rank_by": "winter/return"} | options)


def test_runs_of_different_tasks_meet_on_one_board(server):
    before = server.client.run("dear")
    days = [{"day": 0}, {"day": 1}]
    answer = post(server, ["cheap", "dear", "stacked"], env_kwargs={"price": 5}, test_options=days)
    assert [run["evaluations"][0]["state"] for run in answer["runs"]] == ["queued"] * 3
    assert "winter is pending" in [row["verdict"] for row in board(server)["rows"]]
    play(server, "cheap", "dear", "stacked")

    # The days earn 3 * 5 and 3 * 6. One run's rule sums the cost, and that holds for all.
    after = server.client.run("dear")
    scores = {"winter/return": 16.5, "winter/info/cost": 6, "winter/success_rate": 0.5}
    assert after["evaluations"][0]["scores"] == scores
    assert {key for key in after if after[key] != before[key]} == {"evaluations", "keys"}
    assert set(after["keys"]) - set(before["keys"]) == set(scores)
    [folder] = evaluation_folders(server.data / "runs" / "dear")
    assert [episode.score for episode in read_played(folder)] == [15, 18]

    ranked = board(server)
    assert len(ranked["boards"]) == 1
    assert [row["score"] for row in ranked["rows"]] == [16.5, 16.5, 16.5, None]
    assert ranked["rows"][-1]["verdict"] == "no winter/return"
    assert board(server, rank_by="winter/info/cost", goal="min")["rows"][0]["score"] == 6
    pair = {"a": server.client.run("cheap")["group"], "b": after["group"]}
    assert server.api.get("/compare", params=pair).status_code == 422
    assert server.get("/compare", rank_by="winter/return", **pair)["difference"] == 0
    unscored = {"group": server.client.run("short")["group"], "rank_by": "winter/return"}
    assert server.api.get("/best", params=unscored).status_code == 404
    assert len(server.client.runs()) == 4
    assert server.client.sql("select count(*) from runs where evaluations::text like '%16.5%'")["rows"] == [
        [3]
    ]
    for page in ("/", "/compare", "/runs", "/aggregate"):
        assert server.api.get(f"{server.url}{page}", params={"rank_by": "winter/return"}).is_success


def test_the_verdict_and_the_best_weights_go_by_the_new_score(server):
    results = {"cheap": (9, 10, 11), "dear": (1, 2, 3)}
    for name in results:
        for seed in (1, 2):
            copy = shutil.copytree(server.data / "runs" / name, server.data / f"{name}{seed}")
            config = json.loads((copy / "config.json").read_text())
            (copy / "config.json").write_text(json.dumps(config | {"seed": seed}))
            copy.rename(server.data / "runs" / copy.name)
    scores = {f"{name}{seed or ''}": score for name in results for seed, score in enumerate(results[name])}
    post(server, list(scores))
    for run, score in scores.items():
        [folder] = evaluation_folders(server.data / "runs" / run)
        (folder / "metrics.jsonl").write_text(json.dumps({"step": 12, "winter/return": score}) + "\n")
        record_end(folder, "finished")
        server.client.run(run)
    ranked = board(server)
    verdicts = [(row["score"], row["verdict"]) for row in ranked["rows"][:2]]
    assert verdicts == [(10, "clear lead"), (2, "behind the best")]
    assert ranked["boards"][0]["weights"]["run"] == "cheap2"
    assert board(server, goal="min")["boards"][0]["weights"]["run"] == "dear"
    assert server.api.get("/best", params={"env": "Stall-v0", "rank_by": "winter/return"}).is_success


def test_a_name_stands_for_one_task(server):
    first = post(server, ["cheap"], env_kwargs={"price": 5})
    assert post(server, ["cheap", "dear"])["task"] == first["task"]
    assert len(queued_jobs(server)) == 2
    assert "stands for another task" in post(server, ["stacked"], 409, env_kwargs={"price": 6})["detail"]
    assert "episodes is 3 and not 2" in post(server, ["stacked"], 409, episodes=3)["detail"]
    assert [len(found["runs"]) for found in server.get("/evaluations")["evaluations"]] == [2]
    assert server.api.delete("/evaluations/winter").status_code == 204
    assert not queued_jobs(server)
    assert "leaves price at the default" in post(server, ["dear"])["warnings"][0]
    play(server, "dear")
    assert board(server)["rows"][0]["score"] == 3


def test_a_score_stays_with_its_weights(server):
    post(server, ["dear"], env_kwargs={"price": 5})
    play(server, "dear")
    folder, group = server.data / "runs" / "dear", server.client.run("dear")["group"]
    extend(folder, {50: 300})
    add_weights(folder, 50, validation_return=301)
    [score] = server.client.run("dear")["evaluations"]
    assert (score["state"], score["scores"]) == ("outdated", {})
    # The run as it was before the extension is still ranked, with the weights that it had then.
    assert [row["group"] for row in board(server)["rows"] if row["score"]] == [group]


def test_what_cannot_work_is_refused_before_anything_is_queued(server):
    make_run(server.data / "runs", 1, run_id="stopped", state="cancelled", validation=1)
    make_run(server.data / "runs", 1, run_id="pole", validation=1)
    make_run(server.data / "runs", 1, run_id="theirs", source="start_run", validation=1)
    for runs, status, fields, words in [
        (["cheap", "stopped"], 409, {}, "stopped is cancelled"),
        (["theirs"], 409, {}, "not trained by rlboard"),
        (["absent"], 404, {}, "no run"),
        (["cheap", "pole"], 422, {}, "one environment"),
        (["cheap", "short"], 422, {}, "time_limit is 2"),
        (["cheap"], 422, {"env_kwargs": {"size": 2}}, "does not fit"),
        (["cheap"], 422, {"env_kwargs": {"prise": 2}}, "prise"),
        (["cheap"], 422, {"env_kwargs": {"price": str(server.data / "rlboard.db")}}, "--allow-path"),
        (["cheap"], 422, {"episodes": 3, "test_options": [{"day": 1}]}, "episodes"),
        (["cheap"], 422, {"name": "eval"}, "reserved"),
        (["cheap"], 422, {"name": "a/b"}, "letters"),
    ]:
        assert words in post(server, runs, status, **fields)["detail"]
    assert not queued_jobs(server)
    assert not list(server.data.glob("runs/*/evaluation-*"))


def test_damaged_weights_are_not_played(server):
    post(server, ["cheap"])
    for path in server.data.glob("runs/cheap/checkpoints/step-*"):
        path.write_bytes(b"other")
    with pytest.raises(RlboardError, match="damaged or gone"):
        play(server, "cheap")


def test_deleting_a_run_ends_its_evaluation(server):
    post(server, ["cheap", "dear"])
    server.client.delete("cheap")
    assert [name.partition("/")[0] for name in queued_jobs(server)] == ["dear"]


def test_a_baseline_plays_the_same_episodes_and_gets_a_paired_verdict(server):
    spec = {"env": "Stall-v0", "policy": "random", "evaluation": {"test_episodes": 2}}
    [baseline] = server.api.post("/baselines", json=spec).json()["runs"]
    set_state(server.data / "runs" / baseline["id"], "finished")
    post(server, ["dear", baseline["id"]], env_kwargs={"price": 5}, test_options=[{"day": 0}, {"day": 1}])
    play(server, "dear", baseline["id"])
    assert server.client.run(baseline["id"])["evaluations"][0]["scores"]["winter/return"] == 16.5
    assert [row["score"] for row in board(server)["rows"] if row["algorithm"] == "random"] == [16.5]
    verdict = board(server)["boards"][0]["baseline_verdict"]
    assert verdict["difference"] == 0, verdict


def test_a_seed_whose_evaluation_failed_counts_as_failed(server):
    twin = shutil.copytree(server.data / "runs" / "dear", server.data / "twin")
    config = json.loads((twin / "config.json").read_text())
    (twin / "config.json").write_text(json.dumps(config | {"seed": 1}))
    twin = twin.rename(server.data / "runs" / "twin")
    server.client.run("twin")
    post(server, ["dear", "twin"], env_kwargs={"price": 5}, test_options=[{"day": 0}, {"day": 1}])
    [folder] = evaluation_folders(twin)
    record_end(folder, "failed")
    play(server, "dear", "twin")
    row = board(server)["rows"][0]
    assert (row["n"], row["failed"], row["score"]) == (2, 1, 16.5)


def test_a_worker_scores_them_and_records_a_failure(originals, tmp_path):
    folder = shutil.copytree(originals / "dear", tmp_path / "runs" / "dear")
    own_files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    command = ("rescore", "dear", "--data", tmp_path, "--import", priced_envs.__file__)
    days = '[{"day": 1}, {"day": 2}]'
    queued = cli_json(*command, "--name=winter", '--env-kwargs={"price": 5}', f"--test-options={days}")
    assert queued == [{"id": "dear", "state": "queued"}]
    with Server(tmp_path, "--workers=1", "--import", priced_envs.__file__) as server:
        server.client.rescore(
            "dear", "shut", env_kwargs={"price": 5, "breaks_on_day": 2}, test_options=json.loads(days)
        )
        shut, winter = server.client.wait_rescore(["dear"], "shut")[0]["evaluations"]
        assert (shut["state"], winter["scores"]["winter/return"]) == ("failed", 19.5)
        assert "the stall is shut" in shut["error"]
        assert "the stall is shut" in server.api.get(f"{server.url}/runs/dear").text
        assert "shut failed for 1 run" in str(board(server, rank_by="shut/return")["warnings"])
        assert "1 failed" in server.api.get(f"{server.url}/evaluations", params={"runs": "dear"}).text
    assert own_files == {path: path.read_bytes() for path in own_files}
    assert [found["name"] for found in cli_json("evaluations", "--delete=shut", "--data", tmp_path)] == [
        "winter"
    ]
