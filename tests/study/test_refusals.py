"""A bad study is refused with each field and its cause, and nothing is queued."""

from contextlib import closing

import pytest

from rlboard.errors import InvalidInput
from study_lab import STUDY, StudyLab

BASE = STUDY["base"]


def against_plain(**fields):
    return {"variants": {"plain": {}, "other": fields}}


@pytest.fixture(scope="module")
def refusal(tmp_path_factory, shared_probe):
    def problems(changes):
        with pytest.raises(InvalidInput) as caught:
            lab.studies.submit(STUDY | changes)
        assert not [*lab.data.runs.iterdir(), *lab.data.studies.glob("*")]
        return caught.value.problems

    with closing(StudyLab(tmp_path_factory.mktemp("refusals"), shared_probe)) as lab:
        yield problems


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"variants": {"plain": {}}}, "variants", "at least two"),
        ({"variants": {str(n): {} for n in range(21)}}, "variants", "may have 20"),
        ({"variants": {"a": {}, "b": 5}}, "variants.b", "JSON object"),
        ({"variants": {"a": {}, "b\n": {"steps": 5}}}, "variants.'b\\n'", "no space at its ends"),
        ({"variants": {"a": {}, "\x1b[2J": {"steps": 5}}}, "variants.'\\x1b[2J'", "control character"),
        (
            {"variants": {"a": {"baseline": "random"}, "b": {"baseline": "random"}}, "base": {}},
            "variants",
            "trains",
        ),
        (against_plain(params={"ent_coef": -1}), "variants.other.params.ent_coef", "got -1"),
        (against_plain(parms={}), "variants.other.parms", "the nearest is 'params'"),
        (against_plain(params={"ent_coef": 0}), "variants.other", "same configuration as plain"),
        (against_plain(backend="torch", tags=["x"]), "variants.other", "same configuration as plain"),
        (against_plain(seed=3, steps=900), "variants.other.seed", "picks the seeds"),
        (against_plain(env="Acrobot-v1", steps=900), "variants.other.env", "envs"),
        (against_plain(project="p", steps=900), "variants.other.project", "one project"),
        (against_plain(algorithm="sac"), "variants.other.algorithm", "does not fit"),
        (
            against_plain(params={"net_arch": [4096] * 8}),
            "variants.other.params.net_arch",
            "RLBOARD_MAX_WEIGHTS",
        ),
        (
            against_plain(env_kwargs={"max_episode_steps": 9}),
            "variants.other.env_kwargs.max_episode_steps",
            "tasks",
        ),
        (
            against_plain(evaluation={"episodes": 3}),
            "variants.other.evaluation.episodes",
            "is 3, and for plain 10",
        ),
        (
            against_plain(evaluation={"every": 0}),
            "variants.other.evaluation.every",
            "no eval_return to rank on",
        ),
        (against_plain(wrappers=["os:system"]), "variants.other.wrappers.0.name", "--import"),
        (against_plain(init_from="gone"), "variants.other.init_from", "there is no run"),
        (against_plain(baseline="os:getcwd"), "variants.other.baseline", "--import"),
        (against_plain(baseline="best"), "variants.other.baseline", "should be random"),
        (against_plain(baseline="random", steps=5), "variants.other.steps", "cannot go with baseline"),
        (against_plain(group="abc"), "variants.other.group", "there is no group"),
        (against_plain(baseline="random") | {"score": "final"}, "score", "test episodes"),
        ({"base": BASE | {"seeds": [1]}}, "base.seeds", "picks the seeds"),
        ({"base": BASE | {"params": {"gama": 1}}}, "base.params.gama", "the nearest is 'gamma'"),
        ({"base": BASE | {"env": "Acrobot-v1"}}, "base.env", "cannot go with envs"),
        ({"base": {"steps": 1000}}, "base.algorithm", "is required"),
        (
            {"base": BASE | {"evaluation": {"test_episodes": 0}}, "score": "test"},
            "base.evaluation.test_episodes",
            "0",
        ),
        ({"envs": None}, "envs", "is required"),
        ({"envs": ["CartPole-v1"] * 2}, "envs", "twice"),
        ({"envs": ["CartPole-v1", "CartPol-v1"]}, "envs", "CartPol-v1"),
        ({"envs": ["os:getcwd"]}, "envs", "--import"),
        ({"seeds": 1}, "seeds", "at least 2"),
        ({"seeds": {"batch": 1}}, "seeds.batch", "at least 2"),
        ({"seeds": {"batch": 5, "max": 4}}, "seeds.max", "at least the batch"),
        ({"seeds": {"batch": 2, "max": 202}}, "seeds.max", "100 looks"),
        ({"margin": 0}, "margin", "greater than 0"),
        ({"margin": {"CartPole-v0": 1}}, "margin.CartPole-v0", "the nearest is 'CartPole-v1'"),
        ({"rank_by": "eval_retrun"}, "rank_by", "the nearest is 'eval_return'"),
        ({"rank_by": "winter/return"}, "rank_by", "evaluation"),
        ({"budget": 2000}, "base.steps", "short of the budget"),
        ({"window": 3}, "window", "goes with the score window"),
    ],
)
def test_one_mistake_is_told_once(refusal, changes, field, cause):
    [problem] = refusal(changes)
    assert problem[0] == field
    assert cause in problem[1], problem


def test_too_many_runs(refusal):
    variants = {str(n): {"steps": 1000 + n} for n in range(13)}
    [problem] = refusal({"variants": variants, "envs": ["CartPole-v1", "Acrobot-v1"], "seeds": 200})
    assert problem[0] == "seeds.max"
    assert "5,200 runs" in problem[1]


def test_all_mistakes_come_at_once_with_where_they_show(refusal):
    variants = {"a": {"params": {"gamma": 7, "n_epochs": 0}, "steps": -1}, "b": {"algorithm": "dqn"}, "c": {}}
    problems = dict(
        refusal({"variants": variants, "envs": ["CartPole-v1", "Pendulum-v1"], "seeds": 1, "nme": "x"})
    )
    fields = (
        "seeds nme variants.a.steps variants.a.params.gamma variants.a.params.n_epochs variants.b.algorithm"
    )
    assert problems.keys() == set(fields.split())
    assert "Pendulum-v1" in problems["variants.b.algorithm"]


def test_a_baseline_is_checked_although_no_trained_variant_is_right(refusal):
    problems = refusal(against_plain(baseline="os:getcwd") | {"base": BASE | {"steps": 0}})
    assert [field for field, _ in problems] == ["base.steps", "variants.other.baseline"]
