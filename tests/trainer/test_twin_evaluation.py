"""Evaluations in a twin give the episodes that the downloaded policy plays in the Python environment."""

import pytest
import torch

from harness import new_folder
from rlboard.env_factory.runs import env_maker
from rlboard.rundir.grants import latest_config
from rlboard.trainer import evaluation
from rlboard.trainer.agent import Agent
from rlboard.trainer.compiled import playing
from rlboard.trainer.envs.batch import EnvSetup
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.seeding import Stream


def new_policy(tmp_path, env, algorithm, **spec):
    """An untrained policy, with weights large enough for its actions to vary, and its run's config."""
    config = latest_config(
        new_folder(tmp_path, {"env": env, "algorithm": algorithm, "backend": "torch", **spec})
    )
    coder = EnvSetup(env_maker(config), rescaled=bool(config.params.get("rescale_actions"))).coder
    torch.manual_seed(0)
    policy = Agent(config, coder, rows=1).policy()
    torch.nn.init.normal_(policy.network.head.linears[-1].weight, std=0.1)
    if policy._moments:
        policy._moments.mean += 0.1
        policy._moments.variance *= 0.25
    return policy, config


def evaluators(config, before_step=lambda: None):
    return [Evaluator(config, before_step, compiled=compiled) for compiled in (True, False)]


@pytest.mark.parametrize(
    ("env", "algorithm", "spec"),
    [
        ("CartPole-v1", "dqn", {}),
        ("CartPole-v1", "ppo", {"params": {"normalize_observations": True}}),
        ("Pendulum-v1", "sac", {"env_kwargs": {"max_episode_steps": 20}}),
        (
            "Pendulum-v1",
            "ppo",
            {"env_kwargs": {"max_episode_steps": 20}, "params": {"rescale_actions": True}},
        ),
        ("rlboard/Tennis-v0", "ddpg", {}),
        ("rlboard/DelayMatchSample-v0", "a2c", {"model": "mlp"}),
        ("CartPole-v1", "ppo", {"model": "mpn", "params": {"num_layers": 2, "eta_init": 0.5}}),
        ("rlboard/Tennis-v0", "a2c", {"model": "lstm", "params": {"hidden_dim": 9, "net_arch": [5]}}),
    ],
)
def test_episodes_are_those_of_the_python_environment(tmp_path, monkeypatch, env, algorithm, spec):
    monkeypatch.setattr(playing, "_BATCH_EPISODES", 7)
    policy, config = new_policy(tmp_path, env, algorithm, **spec)
    compiled, plain = evaluators(config)
    expected = plain.play(policy, Stream.TEST, 9).episodes
    expected_oracle = plain.against_oracle(0.5, Stream.TEST, 9)
    monkeypatch.setattr(evaluation, "play", None)
    episodes = compiled.play(policy, Stream.TEST, 9).episodes
    assert [(each.seed, each.length) for each in episodes] == [(each.seed, each.length) for each in expected]
    assert [each.score for each in episodes] == pytest.approx([each.score for each in expected], rel=1e-5)
    assert compiled.against_oracle(0.5, Stream.TEST, 9) == expected_oracle

    steps = []
    assert compiled.play(policy, Stream.TEST, 9, on_step=steps.append).episodes == episodes
    assert len(steps) == sum(each.length for each in episodes) * (2 if "Tennis" in env else 1)


def test_an_endless_episode_is_cut_and_can_be_stopped(tmp_path):
    policy, config = new_policy(tmp_path, "gymnasium.envs.classic_control:PendulumEnv", "ppo")
    calls = []
    [episode] = evaluators(config, lambda: calls.append(1))[0].play(policy, Stream.TEST, 1).episodes
    assert (episode.length, episode.is_cut) == (10_000, True)
    assert len(calls) > 1


def test_options_are_played_in_the_python_environment(tmp_path):
    options = [{"x_init": 0.0, "y_init": 0.0}]
    spec = {"env_kwargs": {"max_episode_steps": 1}, "evaluation": {"test_options": options}}
    policy, config = new_policy(tmp_path, "Pendulum-v1", "ppo", **spec)
    # Upright and still, it pays only for its torque, which is at most 0.001 * 2 ** 2.
    assert evaluators(config)[0].test(policy).score >= -0.004


def test_a_trace_needs_no_room_for_a_huge_time_limit(tmp_path):
    policy, config = new_policy(tmp_path, "CartPole-v1", "dqn", env_kwargs={"max_episode_steps": 10**15})
    evaluator, steps = evaluators(config)[0], []
    traced = evaluator.play(policy, Stream.TEST, 2, on_step=steps.append)
    assert traced == evaluator.play(policy, Stream.TEST, 2)
    assert len(steps) == sum(episode.length for episode in traced.episodes)
