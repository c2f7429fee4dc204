"""Boards of runs that have `evaluation.rank_by`, `info` or `stop`."""

import json

from made_runs import add_weights, log

COST = {"rank_by": "eval_info/cost", "goal": "min"}


def add_costly(lab, name, cost, validated, tested, score, **fields):
    [folder] = lab.add(score, name=name, **{"evaluation": COST} | fields)
    log(folder, {1000: cost}, "eval_info/cost")
    log(folder, {1000: tested}, "test_info/cost")
    means = {"validation_means": {"info/cost": validated}, "test_means": {"info/cost": tested}}
    add_weights(folder, 1000, validation_return=score, test_return=score, **means)
    return lab.refresh([folder])


def test_a_board_follows_what_its_runs_chose_on(lab):
    cheap = add_costly(lab, "cheap", 1, validated=4, tested=6, score=10)
    dear = add_costly(lab, "dear", 2, validated=3, tested=5, score=5, algorithm="a2c")
    assert lab.rows("name", "metric", "score") == [
        ("cheap", COST["rank_by"], 1),
        ("dear", COST["rank_by"], 2),
    ]
    assert lab.best() == dear[0].name
    assert lab.best(rank_by="eval_return") == cheap[0].name
    for options in (
        {"score": "test"},
        {"score": "test", **COST},
        {"rank_by": "test_info/cost", "goal": "min"},
    ):
        assert lab.rows("metric", "score", **options) == [("test_info/cost", 5), ("test_info/cost", 6)]
    assert lab.rows("score", rank_by="test_return") == [(10,), (5,)]
    assert lab.compare(cheap, dear)["probability_of_improvement"] == 1
    assert "Ranked by eval_info/cost, the lowest first" in lab.page()
    assert lab.server.api.get("/leaderboard?score=test&rank_by=eval_info/cots").status_code == 422


def test_a_metric_alone_takes_the_runs_goal_and_a_goal_overrides_it(lab):
    [cheap] = add_costly(lab, "cheap", 1, validated=1, tested=1, score=5)
    [dear] = add_costly(lab, "dear", 2, validated=2, tested=2, score=10, algorithm="a2c")
    for options in ({"rank_by": "eval_info/cost"}, {"rank_by": "test_info/cost"}, {"score": "test"}):
        assert lab.rows("score", **options) == [(1,), (2,)]
        assert lab.best(**options) == cheap.name
        assert [run["name"] for run in lab.client.runs(**options)] == ["cheap", "dear"]
        table = lab.source("/runs", **options)
        assert table.index(cheap.name) < table.index(dear.name)
    assert lab.rows("score", goal="max") == [(2,), (1,)]
    assert lab.best(goal="max") == dear.name
    assert "goal=min" in lab.client.leaderboard(goal="max")["warnings"][0]
    assert '<select name="goal" data-default="">' in lab.source(rank_by="eval_info/cost")


def test_a_key_that_is_added_up_in_two_ways_is_told(lab):
    add_costly(lab, "summed", 1, 1, 1, 1, info={"cost": "sum"})
    add_costly(lab, "plain", 2, 2, 2, 2)
    [warning] = lab.client.leaderboard()["warnings"]
    assert "last for plain; sum for summed" in warning


def test_a_seed_that_stopped_early_stays_in_the_mean(lab):
    folders = lab.add({100: 0, 200: 90}, {100: 0, 200: 10, 1000: 30}, stop={"at_score": 90})
    (folders[0] / "status.json").write_text(json.dumps({"state": "finished", "stop_reason": "at_score"}))
    lab.refresh(folders)
    assert lab.rows("score", "n") == lab.rows("score", "n", budget=1000) == [(60, 2)]
    curves = lab.server.api.get("/curves", params={"groups": lab.group(folders), "by": "config"}).json()
    assert curves["curves"][0]["value"] == [0, 50, 60]
    assert "at_score = 90" in lab.page(f"/runs/{folders[0].name}")


def test_tests_on_other_options_are_other_tasks(lab):
    for day in (1, 2):
        add_costly(lab, f"day {day}", 1, 1, 1, 1, evaluation={"test_options": [{"day": day}]})
    assert [len(lab.client.leaderboard(score=score)["boards"]) for score in ("final", "test")] == [1, 2]
