import json
from pathlib import Path

import pytest

from foreign import jsonl, write_files
from harness import ROOT, Server, cli, cli_json

SAMPLES = ROOT.parent / "shared" / "samples"
LAYOUTS = SAMPLES.with_name("layouts")


@pytest.mark.skipif(not (SAMPLES / "expected.json").exists(), reason="the public sample folders are not here")
def test_real_folders_give_the_expected_series_through_the_api_and_the_command_line(tmp_path):
    query = """
        SELECT path, key, [count(*), max(metrics.step), arg_max(value, metrics.step), max(value)] AS summary
        FROM runs JOIN metrics ON id = run_id WHERE key LIKE '%_return' AND value IS NOT NULL GROUP BY ALL
    """
    rows = cli_json("sql", query, "--dir", SAMPLES, cwd=tmp_path)
    printed = {(Path(row["path"]), row["key"]): row["summary"] for row in rows}
    with Server(tmp_path, "--workers=0", "--watch", SAMPLES) as server:
        runs = {Path(run["path"]): run for run in server.client.runs()}
        for case in json.loads((SAMPLES / "expected.json").read_text()):
            for each in case["series"]:
                folder, metric = SAMPLES / case["case"] / each["folder"], each["metric"]
                series = server.client.metrics(runs[folder], metric)[metric]
                finite = [
                    point
                    for point in zip(series["step"], series["value"], strict=True)
                    if point[1] is not None
                ]
                served = [len(finite), *finite[-1], max(value for _, value in finite)]
                expected = [each[name] for name in ("points", "last_step", "last_value", "max_value")]
                assert served == printed[folder, metric] == pytest.approx(expected)
                assert each["return_key"].endswith(runs[folder]["aliases"][metric])
        for path in ("/", "/folders", "/aggregate", *(f"/runs/{run['id']}" for run in runs.values())):
            assert server.api.get(server.url + path).status_code == 200
        assert "b92c8_00004" in str(server.get("/folders"))


@pytest.mark.skipif(not (LAYOUTS / "expected.json").exists(), reason="the folders of each shape are not here")
def test_folders_of_every_shape_give_the_expected_runs_through_the_api_and_the_command_line(tmp_path):
    query = """
        SELECT id, key, [count(*), max(metrics.step), arg_max(value, metrics.step), max(value)] AS summary
        FROM runs JOIN metrics ON id = run_id WHERE key LIKE '%_return' GROUP BY ALL
    """
    rows = cli_json("sql", query, "--dir", LAYOUTS, cwd=tmp_path)
    printed = {(row["id"], row["key"]): row["summary"] for row in rows}

    def has(run, expected):
        metric = expected["metric"]
        if (run["id"], metric) not in printed:
            return False
        series = server.client.metrics(run, metric)[metric]
        served = [len(series["step"]), series["step"][-1], series["value"][-1], max(series["value"])]
        assert served == printed[run["id"], metric]
        numbers = [expected[name] for name in ("last_step", "last_value", "max_value")]
        return (
            served == pytest.approx([expected["points"] or served[0], *numbers])
            and all(expected[name] in (None, run[name]) for name in ("env", "algorithm", "seed"))
            and run["aliases"][metric].endswith(expected["key"])
        )

    with Server(tmp_path, "--workers=0", "--watch", LAYOUTS) as server:
        all_runs = server.client.runs()
        for case in json.loads((LAYOUTS / "expected.json").read_text()):
            runs = [run for run in all_runs if Path(run["path"]).is_relative_to(LAYOUTS / case["case"])]
            assert (len(runs), len({run["group"] for run in runs})) == (case["runs"], case["groups"]), case
            for expected in case["series"]:
                assert any(has(run, expected) for run in runs), (case["case"], expected)
        for path in ("/", "/folders", "/aggregate", *(f"/runs/{run['id']}" for run in all_runs[::5])):
            assert server.api.get(server.url + path).status_code == 200


def test_the_user_names_the_keys_by_flag_or_for_one_run_and_the_choice_lasts(tmp_path):
    text = jsonl({"tick": 5, "gain": 1, "cost": 2, "eval_return": 3})
    watched = write_files(
        tmp_path / "watched", {"a/x.jsonl": text, "b/metrics.jsonl": jsonl({"step": 1, "reward": 9})}
    )
    flags = ["--step-key=Tick", "--return-key=gain"]
    assert [row["score"] for row in cli_json("best", "--dir", watched, *flags, cwd=tmp_path)] == [9, 1]
    assert "--step-key" in cli("list", "--dir", watched / "a", cwd=tmp_path).stderr
    with Server(tmp_path / "data", "--workers=0", "--watch", watched, *flags) as server:
        run = server.client.runs(sort="name")[0]
        assert (run["step"], run["step_key"], run["aliases"]) == (5, "tick", {"train_return": "gain"})
        assert (
            server.api.patch(f"/runs/{run['id']}", json={"return_key": "cost"}).json()["scores"]["final"] == 2
        )
        assert server.client.leaderboard(budget=5)["rows"][0]["score"] == 2
    with Server(tmp_path / "data", "--workers=0", "--watch", watched, *flags) as server:
        assert server.client.run(run)["scores"]["final"] == 2
        assert server.api.patch(f"/runs/{run['id']}", json={"return_key": ""}).json()["scores"]["final"] == 1
        assert server.api.patch("/folders", params={"path": "/"}, json={}).status_code == 404


def test_checkpoints_download_as_they_are_and_never_from_outside(tmp_path):
    results = jsonl({"training_iteration": 1, "reward": 1})
    files = {
        "result.json": results,
        "params.pkl": "no",
        "checkpoint_000002/a b.pkl": "two",
        "checkpoint_000010/state": "ten",
    }
    watched = write_files(tmp_path / "watched", {f"trial/{name}": content for name, content in files.items()})
    outside = write_files(tmp_path / "outside", {"result.json": results, "model.pt": "private"})
    (watched / "trial" / "model_1.pt").symlink_to(outside / "model.pt")
    (watched / "linked").symlink_to(outside)
    with Server(tmp_path / "data", "--workers=0", "--watch", watched) as server:
        linked, trial = (f"/runs/{run['id']}/checkpoints" for run in server.client.runs(sort="name"))
        listed = server.get(trial)["checkpoints"]
        assert [each["step"] for each in listed] == [1, 2, 10]
        assert [server.api.get(f"{trial}/{which}").text for which in (listed[1]["name"], "2", "latest")] == [
            "two",
            "two",
            "ten",
        ]
        for path in (
            f"{trial}/model_1.pt",
            f"{trial}/params.pkl",
            f"{trial}/..%2F..%2Foutside%2Fmodel.pt",
            f"{linked}/latest",
        ):
            assert server.api.get(path).status_code == 404
        run_id = trial.split("/")[2]
        assert server.client.download(run_id, tmp_path / "saved").read_text() == "ten"
    cli_json("download", run_id, "--dir", watched, "--checkpoint=2", "-o", "saved", cwd=tmp_path)
    assert (tmp_path / "saved").read_text() == "two"


def test_each_experiment_with_no_known_environment_has_its_own_panel(tmp_path):
    log = jsonl({"step": 1, "reward": 1})
    watched = write_files(tmp_path / "watched", {f"{name}/a/log.jsonl": log for name in ("maze", "trading")})
    with Server(tmp_path / "data", "--workers=0", "--watch", watched) as server:
        page = server.api.get(server.url).text
    assert "Unknown environment (in watched/maze)" in page
    assert "Unknown environment (in watched/trading)" in page
    assert "earlier version" not in page
