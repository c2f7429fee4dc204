"""Studies in a data folder: their configs, seeds, commands, costs and weights."""

import json
from dataclasses import astuple

import pytest

import rlboard
from harness import Server, cli, cli_json
from made_runs import log, make_run
from rlboard.app.services.weights.best_weights import open_best_weights
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.spec.run import RunPatch
from study_lab import STUDY

ENV = "CartPole-v1"


def runs_of(lab, study):
    return [lab.runs.get(run_id) for run_id in study.runs]


def best_of(lab, study, **scoring):
    weights = open_best_weights(lab.workspace, RunQuery(study=study.id), Scoring(**scoring))
    with weights.file:
        return weights.file.read().decode().split()[0]


def test_a_winner_has_its_looks_and_its_weights_although_a_loser_has_better_ones(lab):
    study = lab.studies.submit(STUDY | {"seeds": {"batch": 4, "max": 8}, "project": "p"})
    assert (study.state, study.project, study.verdicts[ENV].outcome) == ("queued", "p", "continue")
    study = lab.play(study, plain=[100, 101, 102, 103], entropy=[0, 1, 2])
    assert [(seed.score, seed.judged) for seed in study.results[ENV].variants[1].seeds[2:]] == [
        (2, False),
        (None, False),
    ]
    study = lab.play(study, entropy=[104])
    assert (len(study.runs), study.results[ENV].best_run) == (16, None)
    study = lab.play(study, plain=[100, 101, 102, 103], entropy=[0, 1, 2, 3])
    result, verdict = study.results[ENV], study.verdicts[ENV]
    assert (study.state, verdict.outcome, verdict.winner, verdict.remaining) == (
        "finished",
        "winner",
        "plain",
        ["plain"],
    )
    assert [(one.status, one.dropped_at, one.mean) for one in result.variants] == [
        ("winner", None, 101.5),
        ("dropped", 2, 113 / 8),
    ]
    assert result.missed_failure_rate == pytest.approx(1 - 0.05 ** (1 / 8))
    assert best_of(lab, study) == result.best_run == result.variants[0].seeds[3].run
    assert lab.runs.get(best_of(lab, study, goal="min")).scores["final"] == 100
    assert {run.id for run in lab.runs.find(RunQuery(study=study.id))} == set(study.runs)
    assert [one.id for one in lab.studies.all("p")] == [study.id]
    assert lab.studies.all("q") == []

    lab.runs.delete(study.runs[0])
    after = lab.studies.get(study.id)
    assert after.verdicts == study.verdicts
    assert "1 run of plain got deleted" in after.results[ENV].warnings[-1]
    lab.studies.delete(study.id)
    assert not [*lab.data.runs.iterdir(), *lab.data.studies.iterdir()]


def test_variants_merge_over_the_base_and_another_algorithm_gets_its_own_parameters(lab):
    base = {
        "algorithm": "ppo",
        "steps": 1000,
        "params": {"gamma": 0.9, "n_epochs": 3},
        "stop": {"patience": 4},
    }
    variants = {
        "ppo": {"params": {"ent_coef": 0.1}, "tags": ["own"]},
        "dqn": {"algorithm": "dqn", "stop": None},
    }
    study = lab.studies.submit(STUDY | {"base": base | {"tags": ["all"]}, "variants": variants})
    ppo, dqn = runs_of(lab, study)[:2]
    assert (ppo.name, ppo.params["n_epochs"], ppo.params["ent_coef"], ppo.tags) == (
        "ppo",
        3,
        0.1,
        ["all", "own"],
    )
    assert (dqn.algorithm, dqn.params["gamma"], dqn.stop, "n_epochs" in dqn.params) == (
        "dqn",
        0.9,
        None,
        False,
    )
    assert "dqn does without base.params.n_epochs, which dqn with mlp lacks." in study.results[ENV].warnings


@pytest.mark.parametrize(
    ("changes", "scoring"),
    [
        ({"base": {"evaluation": {"every": 0}}}, ("final", "train_return", "max")),
        (
            {"base": {"evaluation": {"rank_by": "eval_info/cost", "goal": "min"}}},
            ("final", "eval_info/cost", "min"),
        ),
        ({"variants": {"a": {}, "b": {"baseline": "random"}}}, ("test", "test_return", "max")),
        ({"score": "auc", "rank_by": "loss", "goal": "min"}, ("auc", "loss", "min")),
    ],
)
def test_the_score_defaults_as_on_a_board(lab, changes, scoring):
    result = lab.studies.submit(STUDY | changes | {"base": STUDY["base"] | changes.get("base", {})}).results[
        ENV
    ]
    assert (result.score, result.metric, result.goal) == scoring


def test_results_of_a_study_are_on_its_own_score_unless_another_is_asked_for(lab):
    study = lab.studies.submit(STUDY | {"goal": "min"})
    lab.play(study, plain=[10, 12], entropy=[100, 102])
    with Server(lab.data.path, "--workers=0") as server:
        rows = server.client.leaderboard(study=study.id)["rows"]
        assert [row["score"] for row in rows] == [11, 101]
        reversed_rows = server.client.leaderboard(study=study.id, goal="max")["rows"]
        assert [row["score"] for row in reversed_rows] == [101, 11]
        pair = [row["group"] for row in rows]
        assert server.client.compare(*pair, study=study.id)["goal"] == "min"
        page = server.api.get(f"{server.url}/", params={"study": study.id}).text
        assert page.index(">11.0<") < page.index(">101.0<")
    command = ("compare", "--data", lab.data.path, "--study", study.id)
    assert [row["score"] for row in cli_json(*command)] == [11, 101]
    assert cli_json(*command, *pair)[0]["goal"] == "min"
    assert set(rlboard.read_runs(lab.data.path, study=study.id)["goal"].dropna()) == {"min"}


def test_variants_that_train_on_different_tasks_are_compared_on_one_test(lab):
    base = STUDY["base"] | {"evaluation": {"test_env_kwargs": {"max_episode_steps": 50}}}
    variants = [{"env_kwargs": {"max_episode_steps": steps}} for steps in (20, 30)]
    study = lab.studies.submit(STUDY | {"base": base, "variants": variants, "score": "test"})
    assert study.variants == [f"ppo env_kwargs.max_episode_steps={steps}" for steps in (20, 30)]


def test_seeds_are_unused_by_runs_and_by_other_studies_and_a_key_gives_one_study(lab):
    make_run(lab.data.runs, 1, seed=1)
    lab.workspace.index.scan()
    first = lab.studies.submit(STUDY, "key")
    assert lab.studies.submit(STUDY, "key").id == first.id
    second = lab.studies.submit(STUDY)
    assert [[run.seed for run in runs_of(lab, one)] for one in (first, second)] == [
        [0, 0, 2, 2],
        [5, 5, 6, 6],
    ]
    with pytest.raises(WrongState, match="different spec"):
        lab.studies.submit(STUDY | {"margin": 1}, "key")


def test_rows_of_a_board_are_trained_again_as_fresh_seeds_and_their_runs_tell_the_cost(lab):
    for seed, (name, score) in enumerate([("a", 100), ("a", 101), ("a", 102), ("b", 1), ("b", 2), ("b", 3)]):
        params = {"gamma": 0.5} if name == "b" else {}
        folder = make_run(
            lab.data.runs, score, seed=seed, name=name, params=params, run_id=f"r{seed}", project="p"
        )
        times = {
            "started_at": f"2026-01-01T00:0{seed}:00+00:00",
            "finished_at": f"2026-01-01T00:0{seed}:30+00:00",
        }
        (folder / "status.json").write_text(json.dumps({"state": "finished", **times}))
    lab.workspace.index.scan()
    groups = [lab.runs.get(run_id).group for run_id in ("r0", "r3")]
    spec = {"variants": [{"group": groups[0]}, {"run": "r3"}]}
    cost = lab.studies.cost(spec)
    assert [astuple(one) for one in (cost.runs, cost.steps, cost.seconds)] == [
        (10, 10, 60),
        (10_000, 10_000, 60_000),
        (300, 300, 1800),
    ]
    assert cost.text == "It takes 10 to 60 runs (5 minutes to 30 minutes), and probably about 10 (5 minutes)."
    study = lab.studies.submit(spec)
    assert (study.name, study.variants, study.project) == ("a vs b on CartPole-v1", ["a", "b"], "p")
    assert [(run.seed, run.confirms) for run in runs_of(lab, study)[:2]] == [(6, groups[0]), (6, groups[1])]
    assert astuple(study.seconds_left) == (300, 1800)
    with pytest.raises(InvalidInput, match=r"^base\.steps: would not be used"):
        lab.studies.cost(spec | {"base": {"steps": 5}})
    with pytest.raises(InvalidInput, match=r"^variants\.0\.group: is on CartPole-v1"):
        lab.studies.cost(spec | {"envs": ["Acrobot-v1"]})


def test_a_run_cannot_be_altered_before_its_look_and_a_cancelled_one_is_trained_again(lab):
    study = lab.play(lab.studies.submit(STUDY), plain=[1])
    with pytest.raises(WrongState, match="has yet to judge this run, so it cannot be extended"):
        lab.runs.control.extend(study.runs[0], 100)
    with pytest.raises(WrongState, match="params: the study"):
        lab.runs.edit(study.runs[1], RunPatch(params={"gamma": 0.5}))
    lab.runs.control.cancel(study.runs[1])
    study = lab.advance(study)
    assert [(seed.seed, seed.run) for seed in study.results[ENV].variants[1].seeds] == [
        (0, study.runs[4]),
        (1, study.runs[3]),
    ]
    study = lab.play(study, plain=[2], entropy=[1, 3])
    assert lab.runs.control.extend(study.runs[0], 100).state == "queued"


@pytest.mark.slow
def test_pausing_resuming_and_cancelling(lab):
    study = lab.studies.submit(STUDY)
    with pytest.raises(WrongState, match="cancel it first"):
        lab.studies.delete(study.id)
    assert lab.studies.pause(study.id).state == "paused"
    assert lab.studies.resume(study.id).state == "queued"
    lab.play(study, plain=[1, 2], entropy=[1, 3])
    study = lab.advance(lab.studies.cancel(study.id))
    assert (study.state, len(study.runs), study.verdicts[ENV].outcome) == ("cancelled", 8, "undecided")
    assert study.verdicts[ENV].text.endswith("are too close to call, and the study was cancelled.")


@pytest.mark.slow
def test_a_study_whose_variants_all_fail_has_failed_and_no_weights(lab):
    study = lab.play(lab.studies.submit(STUDY), plain=[None] * 2, entropy=[None] * 2)
    assert (study.state, study.verdicts[ENV].outcome, study.verdicts[ENV].remaining) == (
        "failed",
        "undecided",
        [],
    )
    with pytest.raises(NotFound, match="every variant failed"):
        best_of(lab, study)


@pytest.mark.slow
def test_a_manual_study_takes_one_look_for_each_request(lab):
    study = lab.studies.submit(STUDY | {"manual": True})
    with pytest.raises(WrongState, match="not been judged yet"):
        lab.studies.next_look(study.id)
    study = lab.play(study, plain=[1, 2], entropy=[1, 3])
    assert (study.state, study.waiting, len(study.runs)) == ("finished", True, 4)
    assert study.verdicts[ENV].text.endswith("and the next look would be at 4 seeds of each.")
    assert [len(lab.studies.next_look(study.id, "key").runs) for _ in range(2)] == [8, 8]
    assert not lab.play(study, plain=[1, 2], entropy=[1, 3]).waiting
    with pytest.raises(WrongState, match="has its verdict"):
        lab.studies.next_look(study.id)


@pytest.mark.slow
def test_the_command_line_needs_no_server(lab):
    study = lab.play(lab.studies.submit(STUDY), plain=[1, 2], entropy=[1, 3])
    data = ("--data", lab.data.path)
    assert [one["id"] for one in cli_json("studies", *data)] == [study.id]
    assert [row["mean"] for row in cli_json("studies", study.id, "looks", *data)] == [1.5, 2]
    assert study.verdicts[ENV].text in cli("studies", study.id, *data).stdout
    cancelled = cli("studies", study.id, "cancel", *data), cli("studies", study.id, "--wait", *data)
    assert [result.returncode for result in cancelled] == [0, 1]
    assert cli("studies", study.id, "delete", *data).returncode == 0
    assert lab.studies.all() == []


def test_a_variant_whose_episodes_never_end_is_not_dropped(lab):
    study = lab.studies.submit(STUDY)
    plain, entropy = (variant.seeds[0].run for variant in study.results[ENV].variants)
    log(lab.data.runs / plain, {500: -10_000}, key="cut_eval_return")
    log(lab.data.runs / entropy, {1000: 10_000}, key="cut_eval_return")
    study = lab.play(study, plain=[100, 101], entropy=[20, 21])
    verdict = study.verdicts[ENV]
    assert (verdict.outcome, verdict.remaining, len(study.runs)) == ("undecided", ["plain", "entropy"], 4)
    assert verdict.text.startswith("There is no verdict, since episodes of entropy did not end")
