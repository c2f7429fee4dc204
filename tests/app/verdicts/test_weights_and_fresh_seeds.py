"""Whose weights are served, what confirming does and says, and what a sweep counts as its own."""

import html
import re

import pytest

from made_runs import add_weights, log, set_state
from rlboard import NotFound, WrongState


def finish(lab, runs, score_of, validated=True):
    """Gives queued runs their results."""
    for run in runs:
        folder, score = lab.runs / run["id"], score_of(run)
        log(folder, {run["steps"]: score})
        set_state(folder, "finished")
        if validated:
            add_weights(folder, run["steps"], validation_return=500)
        lab.refresh([folder])


def test_equal_weights_go_to_the_better_configuration_and_failed_runs_come_last(lab):
    lab.add(300, 310, 320, name="low", algorithm="dqn", validation=500)
    best = lab.add(498, 499, 500, name="high", validation=500)
    lab.add(200, 210, 220, name="last", params={"gamma": 0.5}, validation=500)
    lab.add(600, name="broken", params={"gamma": 0.6}, validation=600, state="failed")
    assert lab.best() == best[0].name
    assert lab.headline().endswith("; the best weights are those of high, seed 0.")
    assert lab.headline() in lab.page()
    assert lab.server.api.get(lab.server.url + lab.link("best")).headers["X-Run-Id"] == best[0].name


def test_the_headline_says_so_when_the_best_weights_are_not_the_leaders(lab):
    lab.add(400, 401, 402, name="steady", validation=410)
    lab.add(100, 300, 200, name="peaky", params={"gamma": 0.5}, validation=500)
    assert lab.headline().startswith("steady leads")
    assert lab.headline().endswith("the best weights are those of peaky, seed 0.")


def test_the_best_weights_are_of_the_plain_task_unless_another_is_asked_for_or_is_the_only_one(lab, tmp_path):
    [long] = lab.add(2163, env_kwargs={"max_episode_steps": 5000}, validation=2163)
    assert lab.best() == long.name
    lab.add(900, env_kwargs={"max_episode_steps": 900}, validation=900)
    with pytest.raises(WrongState, match="2 tasks, whose returns cannot be compared"):
        lab.client.download(env="CartPole-v1", path=tmp_path)
    [plain] = lab.add(500)
    with pytest.raises(NotFound, match="no run of CartPole-v1 has saved any weights yet; for those of"):
        lab.client.download(env="CartPole-v1", path=tmp_path)
    add_weights(plain, 1000, validation_return=500)
    lab.refresh([plain])
    assert lab.best() == plain.name
    assert lab.best(task=lab.client.leaderboard()["boards"][1]["task"]["id"]) == long.name


def test_good_weights_that_were_never_validated_beat_poor_ones_that_were(lab):
    [stopped] = lab.add({500: 500}, state="cancelled")
    add_weights(stopped, 500, eval_return=500)
    lab.refresh([stopped])
    lab.add(10.6, steps=300, algorithm="dqn", validation=10.6)
    assert lab.best() == stopped.name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fresh_scores", "says", "is_clear", "weights"),
    [
        (
            {"a": 480, "b": 300},
            "A study on 3 fresh seeds found a better than b. The winner scored 484.0 on fresh seeds. "
            "It leads this board with 500.0. The best weights are those of a, seed 0.",
            True,
            "a",
        ),
        (
            {"a": 300, "b": 480},
            "a led with 500.0, but it did not hold on fresh seeds, where b scored",
            False,
            "b",
        ),
    ],
)
def test_the_headline_says_whether_the_winner_held(lab, fresh_scores, says, is_clear, weights):
    lab.add(499, 500, 501, name="a", validation=500)
    lab.add(399, 400, 401, name="b", params={"gamma": 0.5}, validation=500)
    runs = lab.client.confirm("CartPole-v1", seeds=3)
    assert "is being tried on fresh seeds" in lab.headline()
    finish(lab, runs, lambda run: fresh_scores[run["name"]] + run["seed"])
    assert says in lab.page()
    assert "<strong>a</strong>" in re.search(r'<p class="leader">.*', lab.source())[0]
    assert lab.rows("clear_lead")[0] == (is_clear,)
    assert lab.client.run(lab.best())["name"] == weights


def test_confirming_says_which_rows_it_trains_and_which_it_cannot(lab):
    for rank in range(1, 6):
        source = {"source": "start_run"} if rank < 3 else {}
        lab.add(100 - rank, name=f"number {rank}", params={"gamma": rank / 10}, **source)
    question = html.unescape(re.search(r'data-confirm="(Train these[^"]*)"', lab.source())[1])
    assert "3. number 3\n4. number 4\n5. number 5" in question
    assert "number 2 (rank 2) cannot be trained again: rlboard did not train it." in question
    answer = lab.server.api.post("/confirm", json={"env": "CartPole-v1", "seeds": 1}).json()
    assert [[each["rank"] for each in answer[part]] for part in ("skipped", "repeated")] == [
        [1, 2],
        [3, 4, 5],
    ]
    with pytest.warns(UserWarning, match="cannot be trained again") as warned:
        runs = lab.client.confirm("CartPole-v1", top=1, seeds=1)
    assert (len(warned), [run["name"] for run in runs]) == (2, ["number 3"])


def grid(lab, space, score_of, **base):
    spec = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000, "seeds": [0, 1]} | base
    sweep = lab.client.submit_sweep(method="grid", base=spec, space=space)
    finish(lab, lab.client.runs(sweep=sweep["id"]), score_of)
    return sweep["id"]


@pytest.mark.slow
def test_a_sweep_shows_its_own_runs(lab):
    sweep = grid(
        lab, {"gamma": {"choice": [0.1, 0.2]}}, lambda run: 100 * run["params"]["gamma"] + run["seed"]
    )
    other = grid(lab, {"gamma": {"choice": [0.1, 0.3]}}, lambda run: 700, seeds=[2, 3])
    outsider = lab.client.submit(
        env="CartPole-v1", algorithm="ppo", steps=1000, seed=9, params={"gamma": 0.1}
    )
    finish(lab, outsider, lambda run: 900, validated=False)
    add_weights(lab.runs / outsider[0]["id"], 1000, validation_return=900)
    own = lab.client.sweep(sweep)["runs"]
    assert lab.client.run(outsider[0])["group"] == lab.client.run(own[0])["group"]

    assert lab.rows("score", "n", sweep=sweep) == [(20.5, 2), (10.5, 2)]
    curves = lab.server.get("/curves", sweep=sweep, by="config")["curves"]
    assert sorted(curve["value"] for curve in curves) == [[10.5], [20.5]]
    source = lab.source(f"/sweeps/{sweep}")
    assert f'"sweep": "{sweep}"' in source
    downloads = map(html.unescape, re.findall(r'href="(/api/v1/best[^"]*)"', source))
    served = [
        lab.server.api.get(lab.server.url + link).headers["X-Run-Id"]
        for link in downloads
        if "format=" not in link
    ]
    assert served == [own[2], own[2], own[0]]
    assert (lab.client.sweep(sweep)["best"], lab.client.sweep(sweep, goal="min")["best"]) == (own[2], own[0])

    finish(lab, lab.client.confirm_sweep(other, seeds=2), lambda run: 800)
    assert "On fresh seeds" not in lab.page(f"/sweeps/{sweep}")
    finish(lab, lab.client.confirm_sweep(sweep, seeds=2), lambda run: 10 * run["params"]["gamma"])
    assert lab.rows("rank", "score", "n", sweep=sweep, fresh=True) == [(1, 2, 2), (2, 1, 2)]
    [repeat, *_] = lab.client.runs(sweep=sweep, fresh=True)
    add_weights(lab.runs / repeat["id"], 1001, validation_return=999)
    lab.client.run(repeat)
    assert (lab.best(sweep=sweep), lab.best(sweep=sweep, fresh=True)) == (own[2], repeat["id"])
    pairs = re.findall(r"/compare\?a=(\w+)&amp;b=(\w+)", lab.source(f"/sweeps/{sweep}"))
    assert [a != b for a, b in pairs] == [True, True]


@pytest.mark.slow
def test_a_sweep_over_tasks_keeps_its_table_and_has_no_verdict(lab):
    space = {"env_kwargs.max_episode_steps": {"choice": [20, 500]}}
    sweep = grid(lab, space, lambda run: run["env_kwargs"]["max_episode_steps"] + run["seed"])
    page = lab.page(f"/sweeps/{sweep}")
    assert "env_kwargs.max_episode_steps=20 20.5" in page
    assert "there is no verdict on the sweep" in page
    assert "clear lead" not in page
    assert "Download best weights" not in page
    assert lab.client.sweep(sweep)["best"] is None
