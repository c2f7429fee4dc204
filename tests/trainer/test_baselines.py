"""Baselines: checking a rule, and scoring it or random play."""

import numpy as np
import pytest
from gymnasium import spaces

import info_envs  # noqa: F401
import masked_envs  # noqa: F401
from harness import read_rows, train_here
from rlboard.env_factory.fixed_policies import RandomPlay, Rule
from rlboard.env_factory.inspection import inspect_here
from rlboard.env_factory.rule_trial import load_rule, try_rule
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.baselines import read_baseline_episodes
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.episodes import read_episodes
from rlboard.rundir.grants import check_allowed, grant
from rlboard.rundir.layout import DataFolder
from rlboard.spec.baseline import BaselineSpec, resolve_baseline, task_of_spec
from rlboard.spec.env_trust import OWNER, TrustPolicy
from rlboard.trainer.baseline import score_baseline
from rlboard.trainer.run.state import WorkerHooks

FEW = {"test_episodes": 6, "validation_episodes": 2}


def resolved(policy, env="Shop-v0", **fields):
    spec = BaselineSpec.parse({"env": env, "policy": policy, "evaluation": FEW} | fields)

    def inspect(env, seconds):
        facts = inspect_here(env)
        return try_rule(policy, load_rule(policy, OWNER), env, facts, OWNER) if spec.rule else facts

    return resolve_baseline(spec, inspect)


def scored(folder, policy, **fields):
    folder.mkdir(exist_ok=True)
    score_baseline(folder, resolved(policy, **fields), lambda: False, lambda step, row: None, WorkerHooks())
    [row] = read_rows(folder)
    return row, read_baseline_episodes(folder)


def test_a_rule_plays_the_test_episodes_of_a_run(tmp_path):
    task = {"env": "Shop-v0", "info": {"cost": "sum"}}
    task["evaluation"] = {"test_options": [{"day": 1}, {"day": 2}], "validation_episodes": 2}
    row, episodes = scored(tmp_path / "rule", "rules_to_beat:always", **task)
    assert (row["test_return"], row["test_info/cost"], row["test_success_rate"]) == (4, 8, 0.5)
    assert (row["test_info/day"], row["eval_info/day"]) == (1.5, 0)
    run = train_here(tmp_path, task | {"algorithm": "a2c", "steps": 40})
    theirs = read_episodes(run, "test", read_index(run).find("best"))
    assert [(each.seed, each.options) for each in episodes] == [(each.seed, each.options) for each in theirs]


def test_a_class_starts_each_episode_afresh(tmp_path):
    assert [episode.score for episode in scored(tmp_path, "rules_to_beat:Twice")[1]] == [2] * 6


def test_random_play_is_legal_and_repeats(tmp_path):
    first, again = (scored(tmp_path, "random", env="Doors-v0")[1] for _ in range(2))
    assert first == again
    assert len({episode.score for episode in first}) > 1
    best = scored(tmp_path, "rules_to_beat:highest_open", env="Doors-v0")[1]
    assert sum(episode.score for episode in best) > sum(episode.score for episode in first)


def test_random_play_leaves_the_global_generator_to_the_environment():
    np.random.seed(3)
    RandomPlay(spaces.Discrete(3), masked=False).act(None)
    assert np.random.random() == np.random.RandomState(3).random()


@pytest.mark.parametrize(
    ("policy", "env", "cause"),
    [
        ("rules.py:always", "Shop-v0", "should be random, or module:function"),
        ("rules_to_beat:nothing", "Shop-v0", "has no class or function nothing"),
        ("rules_to_beat:out_of_range", "Shop-v0", r"returned 2, which is not an action of Discrete\(2\)"),
        ("rules_to_beat:broken", "Shop-v0", "failed in its first steps: IndexError"),
        ("rules_to_beat:needs_more", "Shop-v0", r"should take an observation.*\(observation, price\)"),
        ("rules_to_beat:highest_open", "Shop-v0", "takes a mask, but the environment gives none"),
        ("rules_to_beat:first_closed", "Doors-v0", "which its mask forbids"),
    ],
)
def test_a_wrong_rule_is_refused(policy, env, cause):
    with pytest.raises(InvalidInput, match=f"policy: .*{cause}"):
        resolved(policy, env)


def test_a_continuous_action_may_be_a_number_and_must_keep_to_its_bounds():
    rule = Rule("half", lambda observation: observation / 2, spaces.Box(-1, 1, (1,)), has_masks=False)
    assert rule.act(1.0).tolist() == [0.5]
    with pytest.raises(InvalidInput, match=r"returned 1\.5"):
        rule.act(3.0)


def test_a_rule_needs_the_owners_leave(tmp_path):
    with pytest.raises(InvalidInput, match="--import rules_to_beat"):
        load_rule("rules_to_beat:always", TrustPolicy())
    with pytest.raises(InvalidInput, match="not one of the public"):
        load_rule("rules_to_beat:getcwd", TrustPolicy.allowing(["rules_to_beat"]))
    config, data = resolved("rules_to_beat:always"), DataFolder(tmp_path)
    grant(data, config)
    check_allowed(data, config)
    with pytest.raises(RlboardError, match="was not submitted"):
        check_allowed(data, config.model_copy(update={"algorithm": "rules_to_beat:getcwd"}))


def test_a_spec_gives_the_task_of_its_preset():
    task = task_of_spec({"env": "procgen/CoinrunHard-v0", "algorithm": "ppo", "model": "impala", "steps": 5})
    assert task["env_kwargs"] == {"num_levels": 500}
    assert task["evaluation"]["test_env_kwargs"] == {"num_levels": 0}
