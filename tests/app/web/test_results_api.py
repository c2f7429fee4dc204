import csv
import io
import json
import math
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import QUICK, TOY_ENVS, Server, ServerProcess, append_rows, is_alive, wait_until, write_run
from rlboard import WrongState

FORMULA = '=HYPERLINK("x"),\nnext'


@pytest.fixture(scope="module")
def groups(viewer):
    for algorithm, scores in {
        FORMULA: [-3, -2, -1],
        "b": [-13, -12, -11],
        "huge": [1e308, -1e308, math.inf],
    }.items():
        for seed, score in enumerate(scores):
            folder = viewer.watched / f"{len(algorithm)}-{seed}"
            write_run(folder, [math.nan, score], env="E", algorithm=algorithm, seed=seed, name=FORMULA)
    runs = wait_until(
        lambda: (runs := viewer.client.runs(env="E")) and sum(run["step"] for run in runs) == 1800 and runs
    )
    return {run["algorithm"]: run["group"] for run in runs}


def table(viewer, path, **query):
    response = viewer.api.get(path, params=query | {"format": "csv"})
    assert response.headers["content-type"].startswith("text/csv"), response.text
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def test_group_curves_comparisons_and_aggregates(viewer, groups):
    curves = viewer.get("/curves", env="E", by="config")["curves"]
    [curve] = [each for each in curves if each["group"] == groups["b"]]
    assert (curve["step"], curve["value"], curve["n"]) == ([200], [-12], [3])
    assert (curve["low"], curve["high"]) == ([-13], [-11])
    result = viewer.client.compare(groups[FORMULA], groups["b"])
    assert (result["difference"], result["probability_of_improvement"]) == (10, 1)
    rows = viewer.client.aggregate({"E": [-22, -2]})["rows"]
    assert {row["label"]: row["iqm"] for row in rows}["b"] == pytest.approx(0.5)


def test_extreme_values_break_no_page_and_no_json(viewer, groups):
    pair = f"a={groups['huge']}&b={groups['b']}"
    for score in ("final", "max", "mean", "auc", "window", "test"):
        for path in (
            "/?",
            "/?by=run&",
            "/runs?",
            f"/compare?{pair}&",
            "/aggregate?",
            "/aggregate?normalize=none&",
        ):
            assert viewer.api.get(f"{viewer.url}{path}score={score}").status_code == 200
    for path in (
        "/leaderboard",
        f"/compare?{pair}",
        "/aggregate?normalize=minmax",
        "/curves?env=E&by=config",
    ):
        json.loads(viewer.api.get(path).raise_for_status().text, parse_constant=pytest.fail)


def test_every_table_and_curve_is_csv_in_which_a_formula_stays_text(viewer, groups):
    run = viewer.client.runs(algorithm=FORMULA, sort="seed")[0]["id"]
    text = f"'{FORMULA}"
    for path, query, column, number, value in [
        ("/runs", {"algorithm": FORMULA, "sort": "seed"}, "name", "scores.final", -3),
        ("/leaderboard", {"algorithm": FORMULA}, "label", "score", -2),
        ("/curves", {"runs": run, "start": 200}, "label", "value", -3),
        ("/curves", {"groups": groups[FORMULA], "by": "config"}, "label", "n", 3),
        ("/compare", {"a": groups[FORMULA], "b": groups["b"]}, "a.label", "difference", 10),
        ("/aggregate", {"normalize": "none"}, "label", "iqm", -2),
        ("/aggregate", {"table": "improvements"}, "a", "probability", 1),
        ("/sql", {"query": "SELECT name, -1.5 AS x FROM runs WHERE env = 'E'"}, "name", "x", -1.5),
    ]:
        row = next(row for row in table(viewer, path, **query) if row[column] == text)
        assert float(row[number]) == value
    assert [row["value"] for row in table(viewer, f"/runs/{run}/metrics")] == ["", "-3.0"]
    assert list(table(viewer, "/sql", query='SELECT 1 AS "@x"')[0]) == ["'@x"]
    assert len(table(viewer, "/aggregate", table="profiles")) >= 3


@pytest.mark.slow
def test_a_csv_file_is_not_cut_at_the_default_limit(viewer):
    viewer.client.submit(env="CartPole-v1", algorithm="ppo", seeds=range(101))
    assert len(viewer.get("/runs", env="CartPole-v1")["runs"]) == 100
    assert len(table(viewer, "/runs", env="CartPole-v1")) == 101


@pytest.mark.slow
def test_runaway_queries_leave_the_server_answering_and_end_with_it(tmp_path):
    def queries():
        return [
            each for each in server.family() if is_alive(each) and "console.process" in str(each.cmdline())
        ]

    with ServerProcess(tmp_path, "--workers=0") as server, ThreadPoolExecutor(12) as pool:
        assert server.client.sql("SELECT 1 AS one") == {"columns": ["one"], "rows": [[1]], "truncated": False}
        assert server.api.post("/sql", json={"query": "SELEC"}).status_code == 422
        endless = {"query": "SELECT sum(hash(range)) FROM range(10000000000000)"}
        answers = [pool.submit(server.api.post, "/sql", json=endless) for _ in range(12)]
        wait_until(lambda: sum(each.done() and each.result().status_code == 429 for each in answers) == 2)
        running = wait_until(lambda: len(found := queries()) == 2 and found)
        assert server.client.leaderboard()["rows"] == []
        assert all(map(is_alive, running))
        assert server.press_ctrl_c() == 0
        assert not any(psutil.pid_exists(each.pid) for each in running)


@pytest.mark.slow
def test_confirming_repeats_the_top_configurations_on_unused_seeds(tmp_path):
    with Server(tmp_path, "--workers=0", "--import", TOY_ENVS) as server:
        client, originals = server.client, []
        with pytest.raises(WrongState, match="has a score yet"):
            client.confirm("Toy-v0")
        for gamma, seeds in [(0.1, [0, 1]), (0.3, [0, 3]), (0.2, [0, 1])]:
            originals += client.submit(QUICK, seeds=seeds, params={"gamma": gamma}, env_kwargs={"delay": 0})
        for run in originals:
            append_rows(tmp_path / "runs" / run["id"], [{"step": 600, "eval_return": run["params"]["gamma"]}])
            client.run(run)
        before = client.leaderboard("Toy-v0")["rows"]

        runs = client.confirm("Toy-v0", top=2, seeds=2)
        assert [(run["params"]["gamma"], run["seed"]) for run in runs] == [
            (0.3, 2),
            (0.3, 4),
            (0.2, 2),
            (0.2, 4),
        ]
        assert [run["confirms"] for run in runs[::2]] == [row["group"] for row in before[:2]]
        assert client.run(runs[0])["env_kwargs"] == {"delay": 0}
        for run in runs:
            append_rows(
                tmp_path / "runs" / run["id"], [{"step": 600, "eval_return": -run["params"]["gamma"]}]
            )
            client.run(run)
        assert client.leaderboard("Toy-v0")["rows"] == before
        assert [len(client.aggregate(by="config", fresh=fresh)["rows"]) for fresh in (False, True)] == [3, 2]
        fresh = client.leaderboard("Toy-v0", fresh=True)["rows"]
        assert [row["label"] for row in fresh] == [
            "ppo gamma=0.2 (fresh seeds)",
            "ppo gamma=0.3 (fresh seeds)",
        ]
        assert client.compare(before[0]["group"], fresh[1]["group"])["config_diff"] == {}

        [more] = client.confirm("Toy-v0", top=1, seeds=1)
        assert (more["seed"], more["group"]) == (15, runs[0]["group"])
        assert more["study"] != runs[0]["study"]


def test_runs_from_another_program_cannot_be_confirmed(viewer, groups):
    with pytest.raises(WrongState, match="did not train"):
        viewer.client.confirm("E")


def test_only_views_can_be_watched(viewer):
    for url in ("/api/v1/events", "/sql?query=SELECT+1", "/live?url=/", "//127.0.0.1/"):
        assert viewer.api.get(f"{viewer.url}/live", params={"url": url}).status_code == 422
