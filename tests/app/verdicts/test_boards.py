"""Who is ranked with whom, on what, and how sure a verdict is: through the API and the pages."""

import math

import pytest

from harness import cli, cli_json, write_run
from made_runs import add_weights, extend, log
from rlboard import InvalidInput


def test_a_few_equal_values_give_no_verdict_and_no_interval(lab):
    a, b = lab.add(500, 500, name="a"), lab.add(499, 499, name="b", params={"gamma": 0.5})
    assert lab.rows("clear_lead", "tied_with_best", "low", "high") == [(False, True, None, None)] * 2
    assert (lab.compare(a, b)["winner"], lab.compare(a, b)["low"]) == (None, None)
    lab.add(500, name="a", first_seed=2)
    assert "all 3 seeds scored 500" in lab.page()
    assert "500.0 to 500.0" not in lab.page() + lab.page("/compare")


def test_a_plain_difference_is_called_on_a_board_of_four(lab):
    lab.add(500, 500, 500, name="solved")
    for gamma, scores in enumerate([(80, 88, 97), (70, 85, 90), (20, 40, 22)]):
        lab.add(*scores, params={"gamma": gamma / 10})
    assert lab.rows("verdict") == [("clear lead",)] + [("behind the best",)] * 3
    assert lab.headline() == "solved leads (all 3 seeds scored 500), clear of the rest."


def test_compare_allows_for_the_other_rows_as_the_board_does(lab):
    a, b = lab.add(13, 14, 15, params={"gamma": 0.1}), lab.add(10, 11, 12, params={"gamma": 0.2})
    assert lab.compare(a, b)["winner"] == "a"
    lab.add(-20, 10, 40, params={"gamma": 0.3})
    # Its p-value of 0.021 is over 0.05 / 3.
    assert (lab.compare(a, b)["winner"], lab.compare(a, b)["low"] > 0) == (None, True)
    assert lab.rows("verdict") == [("too close to call",)] * 3
    assert "luck alone gives leads like that" in lab.page("/compare")


def test_failed_seeds_score_the_worst_value_on_the_board(lab):
    flaky = lab.add(438, 440, name="flaky") + lab.add(
        *[{100: 20}] * 8, name="flaky", state="failed", first_seed=2
    )
    steady = lab.add(390, 391, 392, 393, {100: 9, 1000: 394}, name="steady", params={"gamma": 0.5})
    assert lab.rows("label", "score", "n", "failed", "clear_lead") == [
        ("steady", 392, 5, 0, False),
        ("flaky", pytest.approx((438 + 440 + 8 * 9) / 10), 10, 8, False),
    ]
    assert lab.headline() == "steady leads with 392.0, but is ahead of flaky only with failures counted."
    assert lab.compare(flaky, steady)["verdict"] == "b is ahead only with failures counted"
    assert [row["label"] for row in lab.client.aggregate(by="config")["rows"]] == ["steady", "flaky"]
    assert [row["label"] for row in cli_json("compare", "--data", lab.server.data)] == ["steady", "flaky"]


@pytest.mark.parametrize(("state", "counter"), [("cancelled", "cancelled"), ("paused", "training")])
def test_unfinished_seeds_are_counted_beside_the_mean(lab, state, counter):
    lab.add(487, 488, 489, name="a")
    lab.add({100: 50}, {100: 52}, name="a", state=state, first_seed=3)
    lab.add(390, 391, 392, name="b", params={"gamma": 0.5})
    assert lab.rows("label", "score", "n", counter, "clear_lead") == [
        ("a", 488, 3, 2, True),
        ("b", 391, 3, 0, False),
    ]


def test_a_row_with_no_finished_seed_is_shown_at_the_step_that_its_seeds_share(lab):
    lab.add({100: 10, 200: 20, 900: 900}, {100: 10, 200: 40}, name="young", state="paused")
    lab.add(1, 2, 3, name="done", params={"gamma": 0.5})
    assert lab.rows("label", "score", "steps", "verdict", "clear_lead")[0] == (
        "young",
        30,
        200,
        "provisional: no verdict",
        False,
    )
    assert lab.headline() == (
        "done leads the finished rows with 2.00, while young is at 30.0 with no finished seed."
    )
    assert lab.headline(state="paused") == (
        "young leads so far with 30.0, but none of its seeds has finished: no verdict."
    )
    assert lab.client.aggregate(by="config")["improvements"][0]["verdict"] == "provisional: no verdict"


def test_another_tools_run_that_stopped_early_stays_out_of_the_mean(lab):
    for seed, curve in enumerate([[400] * 10, [410] * 10, [420] * 6, [30] * 2]):
        lab.refresh([write_run(lab.runs / f"theirs-{seed}", curve, env="E", algorithm="x", seed=seed)])
    assert lab.rows("score", "n", "cut_short") == [(410, 3, 1)]


def test_a_lead_that_took_more_steps_says_so(lab):
    long = lab.add(*({100_000: 39 + seed, 10**6: 480 + seed} for seed in range(3)), steps=10**6, name="long")
    short = lab.add(293, 294, 295, steps=100_000, name="short")
    assert lab.rows("label", "verdict", "clear_lead", "tied_with_best") == [
        ("long", "ahead only after ten times the steps", False, True),
        ("short", "trails a longer run: no verdict", False, True),
    ]
    assert "long leads with 481.0, but is ahead only after ten times the steps of short" in lab.page()
    assert lab.compare(long, short)["verdict"] == "a is ahead only after ten times the steps"
    assert lab.rows("label", "score", "clear_lead", budget=100_000) == [
        ("short", 294, True),
        ("long", 40, False),
    ]


def test_a_longer_row_that_is_also_ahead_at_equal_steps_is_clear(lab):
    lab.add(*({100: 400 + seed, 1000: 480 + seed} for seed in range(3)), name="long")
    lab.add(293, 294, 295, steps=100, name="short")
    assert lab.rows("verdict") == [("clear lead",), ("behind the best",)]


def test_a_board_has_one_metric(lab):
    a = lab.add(300, 301, 302, name="a")
    for seed, folder in enumerate(a):
        log(folder, {1000: 450 + seed}, "train_return")
    lab.refresh(a)
    b = lab.add(400, 401, 402, name="b", key="train_return", evaluation={"every": 0})
    assert lab.rows("label", "rank", "score", "clear_lead") == [
        ("a", 1, 301, False),
        ("b", None, None, False),
    ]
    assert 'href="/?rank_by=train_return"' in lab.source()
    assert lab.rows("label", "score", "clear_lead", rank_by="train_return") == [
        ("a", 451, True),
        ("b", 401, False),
    ]
    assert (lab.compare(a, b)["metric"], lab.compare(a, b)["difference"]) == ("train_return", 50)


def test_an_evaluation_that_stops_early_is_not_what_a_run_scores(lab):
    [folder] = lab.add({0: 21})
    log(folder, {500: 250, 1000: 500}, "train_return")
    assert lab.client.run(folder.name)["scores"]["final"] == 500
    assert lab.rows("metric", "score") == [("train_return", 500)]


def test_each_task_has_its_own_board(lab):
    short = lab.add(-126, -127, -128, env_kwargs={"max_episode_steps": 20})
    plain = lab.add(-1230, -1231, -1232)
    board = lab.client.leaderboard()
    assert [each["task"]["label"] for each in board["boards"]] == [
        "CartPole-v1",
        "CartPole-v1 (max_episode_steps=20)",
    ]
    assert lab.rows("rank", "score", "clear_lead") == [(1, -1231, False), (1, -127, False)]
    assert lab.rows("score", task=board["boards"][1]["task"]["id"]) == [(-127,)]
    assert lab.source().count('class="card panel"') == 2
    with pytest.raises(InvalidInput, match="different tasks cannot be compared"):
        lab.compare(short, plain)
    [row] = lab.client.aggregate(normalize="none")["rows"]
    assert (row["iqm"], row["n"]) == (-1231, 3)


def test_runs_that_were_tested_on_one_task_meet_on_that_score(lab):
    rows = []
    for weight, tests in [(1, (10, 11, 12)), (5, (1, 2, 3))]:
        settings = {"env_kwargs": {"weight": weight}, "evaluation": {"test_env_kwargs": {"weight": 0}}}
        rows.append(lab.add(*[100 * weight] * 3, **settings))
        for folder, score in zip(rows[-1], tests, strict=True):
            add_weights(folder, 1000, validation_return=100 * weight, test_return=score)
        lab.refresh(rows[-1])
    assert lab.rows("label", "rank", "score", "clear_lead", score="test") == [
        ("ppo (weight=1)", 1, 11, True),
        ("ppo (weight=5)", 2, 2, False),
    ]
    assert lab.compare(*rows, score="test")["winner"] == "a"
    assert lab.best(score="test") == rows[0][2].name
    on_task = {"score": "test", "task": lab.rows("task", score="test")[0][0]}
    lab.add(0, env_kwargs={"weight": 0})
    assert len(lab.client.runs(**on_task)) == len(lab.server.get("/curves", **on_task)["curves"]) == 7


def test_one_seed_gets_no_verdict_in_its_own_words(lab):
    lucky = lab.add(15, name="lucky")
    random = lab.add(-47, -48, -49, name="random", params={"gamma": 0.5})
    assert lab.rows("verdict") == [("one seed: no verdict",), ("the leader has one seed: no verdict",)]
    assert lab.headline() == "lucky leads with 15.0, on one seed: no verdict."
    assert lab.compare(lucky, random)["verdict"] == "one seed: no verdict"
    assert "too close to call" not in (lab.page() + lab.page("/compare")).lower()


def test_the_first_part_of_an_extended_seed_stays_in_its_group(lab):
    seeds = lab.add(100, 101, 102, validation=100)
    group = lab.group(seeds)
    extend(seeds[0], {2000: 400})
    add_weights(seeds[0], 2000, validation_return=400)
    lab.refresh(seeds)
    assert lab.rows("score", "n", "steps") == [(400, 1, 2000), (101, 3, 1000)]
    assert lab.rows("group")[1] == (group,)
    [curve] = lab.server.get("/curves", groups=group, by="config")["curves"]
    assert (curve["step"], curve["n"]) == ([1000], [3])
    first_part = lab.server.api.get("/best", params={"group": group})
    assert first_part.text == f"{seeds[0].name} 1000"


def test_a_test_of_weights_that_have_been_bettered_is_not_shown(lab):
    [folder] = lab.add(100)
    add_weights(folder, 1000, validation_return=100, test_return=77.7)
    log(folder, {1000: 77.7}, "test_return")
    assert "77.7" in lab.page(f"/runs/{folder.name}")
    extend(folder, {1500: 300}, "cancelled")
    add_weights(folder, 1500, validation_return=300)
    assert lab.client.run(folder.name)["scores"]["test"] is None
    above, rest = lab.source(f"/runs/{folder.name}").split('id="checkpoints"')
    checkpoints, _, below = rest.partition("</section>")
    assert ("77.7" in above + below, "77.7" in checkpoints) == (False, True), "it is only beside its step"
    assert lab.client.runs(rank_by="eval_return", goal="min")[0]["scores"]["test"] is None


def test_labels_start_with_what_tells_a_row_from_its_neighbours(lab):
    rows = [lab.add(rate, rate, params={"vf_coef": rate}) for rate in (0.3, 0.2, 0.1)]
    many = {f"a_long_name_for_setting_{number}": number for number in range(30)}
    lab.add(0, 0, params=many)
    labels = [label for (label,) in lab.rows("label")]
    assert labels[:3] == ["ppo vf_coef=0.3", "ppo vf_coef=0.2", "ppo vf_coef=0.1"]
    assert len(labels[3]) <= 90
    assert [row["label"] for row in lab.client.aggregate(by="config")["rows"]][:3] == labels[:3]
    assert {
        each["label"] for each in lab.server.get("/curves", env="CartPole-v1", by="config")["curves"]
    } == set(labels)

    for folder in (rows[0][0], rows[1][0]):
        lab.server.api.patch(f"/runs/{folder.name}", json={"name": "mine"})
    assert lab.rows("label")[:2] == [("mine: ppo vf_coef=0.3",), ("mine: ppo vf_coef=0.2",)]
    lab.server.api.patch(f"/runs/{rows[1][0].name}", json={"name": "other"})
    assert (lab.compare(*rows[:2])["a"]["label"], lab.compare(*rows[:2])["b"]["label"]) == ("mine", "other")


def test_each_seed_is_a_dot_and_a_small_band_is_called_a_range(lab):
    lab.add(1, 2, 6)
    assert lab.rows("seed_scores") == [([1, 2, 6],)]
    assert lab.source().count('class="seed"') == 3
    assert "mean over seeds, with their range" in lab.page()


def test_a_group_that_mixes_versions_of_a_package_says_so(lab):
    lab.add(1, versions={"gymnasium": "1.0", "torch": "2"})
    lab.add(2, versions={"gymnasium": "1.1", "torch": "2"}, first_seed=1)
    assert lab.client.leaderboard()["warnings"] == [
        "The seeds of ppo ran on different versions of gymnasium."
    ]


def test_environments_weigh_the_same_however_many_seeds_they_have(lab):
    for algorithm, counts in {"ppo": (6, 2), "dqn": (2, 6)}.items():
        lab.add(*[1] * counts[0], env="X", algorithm=algorithm)
        lab.add(*[0] * counts[1], env="Y", algorithm=algorithm)
    first, second = lab.client.aggregate(normalize="none")["rows"]
    for row in (first, second):
        assert (row["iqm"], row["optimality_gap"], row["profile"]["share"][0]) == pytest.approx(
            (0.5, 0.5, 0.5)
        )
    assert first["profile"]["share"] == pytest.approx(second["profile"]["share"])


def test_skipping_an_environment_or_tuning_does_not_decide_an_aggregate(lab):
    lab.add(499, 500, 501, env="Easy", name="tuned")
    lab.add(900, env="Easy", params={"gamma": 0.01})
    for gamma in (0.1, 0.2):
        lab.add(9, 10, 11, env="Easy", params={"gamma": gamma})
    lab.add(-900, -901, -902, env="Hard")
    lab.add(299, 300, 301, env="Easy", algorithm="dqn")
    result = lab.client.aggregate()
    assert [(row["label"], row["configurations"]) for row in result["rows"]] == [
        ("ppo", {"Easy": "tuned"}),
        ("dqn", {"Easy": "dqn"}),
    ]
    assert result["rows"][0]["iqm"] == pytest.approx((500 - 9) / (900 - 9))
    both = lab.client.aggregate(env=["Easy", "Hard"])["rows"]
    assert [(row["label"], row["rank"]) for row in both] == [("ppo", 1), ("dqn", None)]
    assert "as tuned" in lab.page("/aggregate")
    assert "not ranked: no score on Hard" in lab.page("/aggregate", env=["Easy", "Hard"])


def test_the_command_line_prints_the_headline(lab):
    lab.add(1, 2, math.nan, name="mine")
    result = cli("compare", "--data", lab.server.data)
    assert f"CartPole-v1, by eval_return: {lab.headline()}" in result.stderr


def test_every_page_shows_a_board_with_weights_and_no_score(lab):
    lab.add(None, validation=1)
    for path in ("/", "/compare", "/aggregate"):
        assert "rlboard" in lab.page(path)
    assert "No run has a score on eval_return yet; the best weights are those of ppo, seed 0." in lab.page()


def test_a_failed_seed_is_never_said_to_have_scored(lab):
    lab.add(500, 500, name="flaky")
    lab.add(*[None] * 8, name="flaky", state="failed", first_seed=2)
    assert lab.rows("equal_seeds") == [("2 seeds scored 500, and 8 failed",)]
    assert lab.headline().startswith("flaky leads with 500.0, though 8 of its 10 seeds failed")


def test_on_a_board_of_tests_a_failed_seed_scores_the_worst_return(lab):
    flaky, steady = lab.add({100: 9, 1000: 439}, name="flaky"), lab.add(392, params={"gamma": 0.5})
    lab.add(None, name="flaky", state="failed", first_seed=1)
    add_weights(flaky[0], 1000, test_return=439)
    add_weights(steady[0], 1000, test_return=392)
    lab.refresh(flaky + steady)
    assert lab.rows("score", score="test") == [(392,), ((439 + 9) / 2,)]


def test_most_of_another_tools_seeds_may_have_stopped_early(lab):
    for seed, curve in enumerate([[488] * 10, [490] * 10, [50], [50], [50], []]):
        lab.refresh([write_run(lab.runs / f"theirs-{seed}", curve, env="E", steps=1000, seed=seed)])
    assert lab.rows("score", "n", "cut_short") == [(489, 2, 4)]


@pytest.mark.parametrize("limit", [{"max_episode_steps": 20}, {"env_kwargs": {"max_episode_steps": 20}}])
def test_a_time_limit_among_another_programs_parameters_is_a_task(lab, limit):
    lab.refresh(
        [
            write_run(lab.runs / "short", [-127], env="E", params=limit),
            write_run(lab.runs / "plain", [-1231], env="E"),
        ]
    )
    assert lab.rows("rank", "score") == [(1, -1231), (1, -127)]


def test_an_abandoned_or_a_waiting_run_does_not_decide_an_aggregate(lab):
    for env, score in {"A": 499, "B": 101}.items():
        lab.add(score, score + 1, score + 2, env=env, env_kwargs={"level": 1})
    lab.add(401, 402, 403, env="A", algorithm="dqn", env_kwargs={"level": 1})
    lab.add({100: 300}, env="B", algorithm="dqn", state="cancelled", env_kwargs={"level": 1})
    lab.add(None, env="A", state="paused")
    rows = lab.client.aggregate(env=["A", "B"])["rows"]
    assert [(row["label"], row["rank"], row["missing"]) for row in rows] == [
        ("ppo", 1, []),
        ("dqn", None, ["B"]),
    ]


def test_a_list_of_the_best_runs_has_one_metric_and_failed_runs_last(lab):
    [both], [trained] = lab.add(303), lab.add(403, key="train_return", evaluation={"every": 0})
    [failed] = lab.add(900, state="failed", first_seed=1)
    runs = lab.client.runs(score="mean")
    assert [(run["id"], run["scores"]["mean"]) for run in runs] == [
        (both.name, 303),
        (trained.name, None),
        (failed.name, 900),
    ]
