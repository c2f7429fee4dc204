"""Every option works wherever runs are listed, ranked, drawn or picked, or it is refused."""

import pytest

from harness import cli, cli_json
from made_runs import log
from rlboard import InvalidInput


@pytest.fixture
def rows(lab):
    """By return the order is rich, thrifty, untagged; by cost it is the reverse."""
    found = {}
    for gamma, (name, score, cost) in enumerate(
        [("rich", 300, 30), ("thrifty", 200, 20), ("untagged", 100, 10)]
    ):
        tags = [] if name == "untagged" else ["mine"]
        settings = {"name": name, "tags": tags, "params": {"gamma": gamma / 10}, "validation": score}
        found[name] = lab.add(None, None, None, **settings)
        for seed, folder in enumerate(found[name]):
            log(folder, {500: 99, 1000: cost + seed}, "cost")
            log(folder, {1000: score + seed})
        lab.refresh(found[name])
    return found


CHEAPEST = {"tag": "mine", "rank_by": "cost", "goal": "min"}


@pytest.mark.slow
def test_tag_rank_by_and_goal_hold_on_every_route(lab, rows):
    thrifty = [folder.name for folder in rows["thrifty"]]
    assert lab.rows("label", "score", "metric", "clear_lead", **CHEAPEST) == [
        ("thrifty", 21, "cost", True),
        ("rich", 31, "cost", False),
    ]
    assert lab.rows("score", score="max", **CHEAPEST)[0] == (21,)
    assert [run["scores"]["final"] for run in lab.client.runs(**CHEAPEST)] == [20, 21, 22, 30, 31, 32]
    assert lab.server.get("/run-ids", where="final<250", **CHEAPEST)["runs"] == thrifty
    comparison = lab.compare(rows["rich"], rows["thrifty"], **CHEAPEST)
    assert (comparison["winner"], comparison["difference"], comparison["probability_of_improvement"]) == (
        "b",
        10,
        0,
    )
    assert [row["label"] for row in lab.client.aggregate(by="config", **CHEAPEST)["rows"]] == [
        "thrifty",
        "rich",
    ]
    curves = lab.server.get("/curves", by="config", **CHEAPEST)["curves"]
    assert [(curve["label"], curve["value"]) for curve in curves] == [
        ("thrifty", [99, 21]),
        ("rich", [99, 31]),
    ]
    assert lab.best(**CHEAPEST) == thrifty[0]
    assert lab.client.sql("SELECT count(*), min(scores.final) FROM runs", **CHEAPEST)["rows"] == [[6, 20]]
    [repeat] = lab.client.confirm("CartPole-v1", top=1, seeds=1, **CHEAPEST)
    assert repeat["name"] == "thrifty"


def test_they_hold_on_every_page(lab, rows):
    assert "thrifty leads with 21.0, clear of the rest" in lab.page(**CHEAPEST)
    assert "thrifty is better" in lab.page("/compare", **CHEAPEST)
    for path, more in [("/", {}), ("/runs", {}), ("/compare", {}), ("/aggregate", {"by": "config"})]:
        assert "untagged" in lab.page(path, **more)
        assert "untagged" not in lab.page(path, **more, **CHEAPEST)
    link = lab.link("best", "/?tag=mine&rank_by=cost&goal=min")
    assert lab.server.api.get(lab.server.url + link).headers["X-Run-Id"] == rows["thrifty"][0].name


@pytest.mark.slow
def test_they_hold_in_every_command(lab, rows, tmp_path):
    options = ["--tag=mine", "--rank-by=cost", "--goal=min", "--data", lab.server.data]
    assert [row["label"] for row in cli_json("compare", *options)] == ["thrifty", "rich"]
    first = rows["thrifty"][0].name
    assert [cli_json(command, *options)[0]["id"] for command in ("list", "best")] == [first, first]
    assert cli_json("sql", "SELECT count(*) AS runs FROM runs", *options) == [{"runs": 6}]
    for source in ([], ["--url", lab.server.url]):
        cli_json("download", "--env=CartPole-v1", "-o", tmp_path / "weights", *source, *options)
        assert (tmp_path / "weights").read_text() == f"{first} 0"


def test_every_route_refuses_a_parameter_that_it_does_not_know(lab):
    paths = lab.server.api.get(f"{lab.server.url}/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    pages = ["/", "/runs", "/runs/x", "/sweeps", "/sweeps/x", "/compare", "/aggregate", "/sql", "/folders"]
    assert len(routes) > 35
    for method, path in [*routes, *(("get", page) for page in pages)]:
        response = lab.server.api.request(method, lab.server.url + path, params={"tagg": "x"})
        assert (response.status_code, response.json()["problems"][0]["field"]) == (422, "tagg"), path


@pytest.mark.parametrize(
    ("address", "says"),
    [
        ("/leaderboard?tags=x", "the nearest is 'tag'"),
        ("/leaderboard?tag=x&tag=y", "tag: takes one value"),
        ("/leaderboard?rank_by=eval_retrun", "the nearest is 'eval_return'"),
        ("/leaderboard?window=3", "window: goes with the score window"),
        ("/leaderboard?score=test&rank_by=loss", "cannot go with the score test"),
        ("/leaderboard?score=auc&rank_by=test_return", "cannot go with test_return"),
        ("/aggregate?table=profiles", "table: goes with format=csv"),
        ("/aggregate?normalize=minmax&baselines={%22E%22:1}", "go with normalize=baselines"),
        ("/curves?runs=a&groups=b", "groups: cannot go with runs"),
        ("/best", "env: is required"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(lab, address, says):
    response = lab.server.api.get(address)
    assert (response.status_code, says in response.json()["detail"]) == (422, True), response.text


def test_a_command_refuses_a_body_that_it_does_not_know(lab):
    [run] = lab.client.submit(env="CartPole-v1", algorithm="ppo")
    refused = lab.server.api.post(f"/runs/{run['id']}/pause", json={"seconds": 60})
    assert (refused.json()["detail"], lab.client.run(run)["state"]) == (
        "body: this route takes none",
        "queued",
    )
    lab.client.cancel(run)


def test_a_return_key_works_on_a_logged_run_and_is_refused_on_a_trained_one(lab):
    [logged], [trained] = lab.add(1, source="start_run"), lab.add(1)
    log(logged, {1000: 0.9}, "success")
    assert (
        lab.server.api.patch(f"/runs/{logged.name}", json={"return_key": "success"}).json()["scores"]["final"]
        == 0.9
    )
    log(logged, {1000: 200}, "rollout/ep_len_mean")
    by_alias = lab.server.api.patch(f"/runs/{logged.name}", json={"return_key": "episode_length"})
    assert by_alias.json()["scores"]["final"] == 200
    for folder, change, says in [
        (trained, {"return_key": "success"}, "use rank_by"),
        (logged, {"return_key": "succes"}, "the nearest is 'success'"),
        (logged, {"step_key": "time"}, "rlboard wrote this run's steps"),
    ]:
        assert says in lab.server.api.patch(f"/runs/{folder.name}", json=change).json()["detail"]
    assert cli("list", "--return-key=succes", "--data", lab.server.data).returncode == 2
    with pytest.raises(InvalidInput, match="tag: cannot go with a run"):
        lab.client.download(trained.name, tag="x")
