"""Baselines on boards, curves and Compare, from folders with chosen episodes."""

import json
import shutil
from pathlib import Path

import pytest

from harness import cli
from made_baselines import AHEAD, RULE, add_baseline, add_trained


def verdict(lab, **options):
    return lab.client.leaderboard(**options)["boards"][0]["baseline_verdict"]


def test_the_headline_gives_the_paired_verdict_against_the_hardest_baseline(lab):
    trained, rule, _ = add_trained(lab), add_baseline(lab), add_baseline(lab, [1, 2, 3, 4], "idle")
    sentence = (
        "On the same 4 test episodes, ppo beats the baseline rule by 5.00 in return "
        "(20%; 95% interval 2.52 to 7.48)."
    )
    assert lab.headline().startswith("ppo leads the trained rows with 30.0; the best weights")
    assert lab.headline().endswith(sentence)
    assert lab.rows("rank", "label", "baseline", "score", "verdict")[1:] == [
        (2, "rule", True, 25, "beaten in the test"),
        (3, "idle", True, 2.5, "beaten in the test"),
    ]
    pair = {"a": lab.group(rule), "b": lab.group(trained)}
    for page in (lab.page(), lab.page("/compare", **pair), cli("compare", "--data", lab.server.data).stderr):
        assert sentence in page
    flipped = lab.compare(rule, trained)
    assert (flipped["difference"], flipped["winner"], flipped["metric"]) == (-5, "b", "test_return")
    assert (flipped["low"], flipped["high"]) == pytest.approx((-7.484138, -2.515862))
    assert '{"label": "rule", "value": 25.0}' in lab.source()
    [curve] = lab.server.get("/curves", groups=lab.group(rule), by="config", key="train_return")["curves"]
    assert (curve["step"], curve["value"]) == ([0, 1000], [25, 25])
    assert "Baseline" in lab.page(f"/runs/{rule[0].name}")


def test_a_cost_is_better_when_lower(lab):
    add_trained(lab, evaluation={"rank_by": "eval_info/cost", "goal": "min"})
    add_baseline(lab)
    found = verdict(lab)
    assert (found["finding"], found["metric"], found["difference"]) == ("better", "test_info/cost", -5)
    assert "by 5.00 in info/cost (6.7%; 95% interval 2.52 to 7.48)" in found["text"]
    assert lab.client.leaderboard()["warnings"] == []


def test_baselines_are_not_spoken_of_as_trained_runs(lab):
    add_baseline(lab, env_kwargs={"max_episode_steps": 9})
    assert lab.rows("steps") == [(None,)]
    assert "eval_return: each baseline's mean over its episodes." in lab.page()
    add_trained(lab)
    assert "trained on another task" not in lab.page()


@pytest.mark.slow
def test_a_baseline_on_top_changes_no_other_result(lab):
    best = add_trained(lab)[-1]
    add_trained(lab, [[1, 1, 1, 1], [2, 2, 2, 2], [3, 3, 3, 3]], "slow", params={"gamma": 0.5})
    aggregate = lab.client.aggregate()
    add_baseline(lab, [value + 15 for value in RULE])
    assert lab.rows("label", "verdict", "clear_lead") == [
        ("rule", "wins the test", False),
        ("ppo gamma=0.98", "clear lead among the trained", False),
        ("slow", "behind the best", False),
    ]
    assert "ppo gamma=0.98 loses to the baseline rule by 10.0 in return (25%;" in lab.headline()
    assert (lab.best(), lab.client.aggregate()) == (best.name, aggregate)
    assert lab.rows("label", "score", budget=1000)[0] == ("rule", 40)
    assert {run["algorithm"] for run in lab.client.confirm("CartPole-v1", seeds=1)} == {"ppo"}


def test_a_table_that_disagrees_with_the_test_says_so(lab):
    add_trained(lab), add_baseline(lab, level=50)
    [warning] = lab.client.leaderboard()["warnings"]
    assert "rule above ppo, by eval_return" in warning
    assert lab.client.leaderboard(score="test")["warnings"] == []


def test_the_best_of_many_needs_a_clearer_lead(lab):
    add_trained(lab), add_baseline(lab)
    for number in range(3):
        add_trained(lab, [[0, 0, 0, 0]], f"other {number}", params={"gamma": number / 10})
    assert verdict(lab)["text"].endswith(
        "2.52 to 7.48), which is too close to call for one of 4 configurations."
    )


def test_one_seed_and_failed_seeds_get_no_win(lab):
    add_trained(lab, AHEAD[:1]), add_baseline(lab)
    assert verdict(lab)["finding"] == "one seed"
    add_trained(lab)
    assert verdict(lab)["finding"] == "better"
    lab.add(None, first_seed=9, state="failed", name="ppo")
    assert verdict(lab)["finding"] == "failures"


@pytest.mark.parametrize(
    ("trained", "options", "why"),
    [
        ({"are_kept": False}, {}, "the test episodes of 3 seeds of ppo were not kept"),
        (
            {"evaluation": {"test_env_kwargs": {"g": 1}}},
            {},
            "ppo was tested on CartPole-v1 (g=1), and rule on",
        ),
        (
            {"info": {"cost": "sum"}},
            {"rank_by": "eval_info/cost"},
            "the last of info's cost, and the runs take",
        ),
    ],
)
def test_it_says_why_there_is_no_verdict(lab, trained, options, why):
    add_trained(lab, **trained), add_baseline(lab)
    assert verdict(lab, **options)["finding"] == "unpaired"
    assert why in lab.headline(**options)


def test_random_play_takes_its_task_from_a_run_and_cannot_be_extended(lab):
    [run] = add_trained(lab, AHEAD[:1], env_kwargs={"max_episode_steps": 9}, info={"cost": "sum"})
    assert json.dumps({"like": run.name, "policy": "random"}) in lab.source()
    [baseline] = lab.client.baseline(like=run.name, policy="random")
    assert (baseline["baseline"], baseline["env_kwargs"], baseline["info"]) == (
        True,
        {"max_episode_steps": 9},
        {"cost": "sum"},
    )
    assert "Add random play" not in lab.page()
    assert "max_episode_steps" in lab.source("/submit/baseline", like=run.name)
    refused = lab.server.api.post(f"/runs/{baseline['id']}/extend", json={"steps": 5})
    assert (refused.status_code, "trains nothing" in refused.text) == (409, True)
    assert lab.client.cancel(baseline)["state"] == "cancelled"
    refused = lab.server.api.post("/baselines", json={"like": run.name, "policy": "rules_to_beat:always"})
    assert (refused.status_code, "--import rules_to_beat" in refused.text) == (422, True)


def test_a_baseline_on_another_task_is_named_and_is_never_best(lab):
    [run] = add_trained(lab, AHEAD[:1], env_kwargs={"max_episode_steps": 9})
    add_baseline(lab)
    warning = "The baseline rule is not on the board of the trained runs: it is on CartPole-v1, and they"
    assert lab.page().count(warning) == 2
    assert lab.best() == run.name


def test_a_stored_baseline_opens(lab):
    shutil.copytree(Path(__file__).parents[2] / "formats" / "baseline1", lab.runs / "stored")
    lab.refresh([lab.runs / "stored"])
    assert lab.rows("label", "baseline", "score") == [("random", True, (15 + 17 + 28) / 3)]
    assert "no trained run is here" in lab.page()


@pytest.mark.slow
def test_two_versions_of_a_rule_are_two_rows(tmp_path):
    def baseline(action):
        (tmp_path / "push.py").write_text(f"def push(observation):\n    return {action}\n")
        done = cli("baseline", "--env=CartPole-v1", "--policy=push:push", cwd=tmp_path, process=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    baseline("0")
    assert "beats the baseline push:push" in baseline("int(observation[2] + observation[3] > 0)")
    assert cli("compare", cwd=tmp_path).stdout.count("(baseline)") == 2


@pytest.mark.slow
def test_a_worker_scores_a_baseline(service):
    [run] = service.client.wait(
        service.client.baseline(
            env="MountainCar-v0", policy="random", evaluation={"test_episodes": 3, "validation_episodes": 1}
        )
    )
    assert (run["state"], run["scores"]["test"], run["best"]) == ("finished", -200, None)
    service.client.delete(run)


def test_the_checkpoints_of_a_half_deleted_run_are_not_taken_for_runs(lab, index, tmp_path):
    for folder in (*add_trained(lab, AHEAD[:1]), *add_baseline(lab)):
        shutil.copytree(
            folder, tmp_path / "runs" / folder.name, ignore=shutil.ignore_patterns("metrics.jsonl")
        )
    index.scan()
    assert index.runs() == []
    reasons = [skipped.reason for skipped in index.finder.skipped[str(tmp_path / "runs")]]
    assert reasons.count("it is read as part of a run that has no metrics.jsonl") == 2
