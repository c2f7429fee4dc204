"""Training `impala`, on pictures that are small enough to cost little."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional
from torch.testing import assert_close

import pixel_envs  # noqa: F401
from harness import new_folder, read_rows, rows_without_times, train_here, train_in, weights_of
from rlboard import InvalidInput, RlboardError, load_networks, load_policy, make_env
from rlboard.env_factory.inspection import inspect_here
from rlboard.rundir.checkpoints import state_path, state_steps
from rlboard.rundir.commands import add_command, read_events
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunSpec
from rlboard.trainer.agent import Agent
from rlboard.trainer.algorithms.actor_critic.feedforward import EvaluatedActions, RolloutSamples
from rlboard.trainer.algorithms.optimizers import parameters_of
from rlboard.trainer.algorithms.ppo import PpoLoss
from rlboard.trainer.evaluation import play
from rlboard.trainer.networks.impala import Impala
from rlboard.trainer.run.loop import Stopped
from rlboard.trainer.seeding import Stream, seed_globals, stream_seed
from stepping import new_batch, step_envs

SHARED = {"channels": [4], "net_arch": [16], "n_envs": 8, "learning_rate": 0.005, "gamma": 0.5}
PARAMS = {
    "ppo": {"n_steps": 4, "n_epochs": 2, "batch_size": 32},
    "a2c": {"n_steps": 3, "use_rms_prop": False},
    "dqn": {"buffer_size": 100, "learning_starts": 32, "train_freq": 1, "target_sync_updates": 5},
}
AT_THE_END = {"every": 10**6, "episodes": 1, "validation_episodes": 1, "test_episodes": 0}
every_algorithm = pytest.mark.parametrize("algorithm", PARAMS)


def spec_of(algorithm="ppo", params=None, **fields):
    spec = {"env": "Lamp-v0", "algorithm": algorithm, "model": "impala", "steps": 160, "log_every": 32}
    return spec | {"evaluation": AT_THE_END, "params": SHARED | PARAMS[algorithm] | (params or {})} | fields


def agent_and_envs(spec):
    [config] = resolve(RunSpec.parse(spec), inspect_here)
    envs = new_batch(lambda: make_env(config.env, config.env_kwargs), 8, frames=True)
    seed_globals(0)
    return Agent(config, envs.coder, 8), envs


def latest(folder):
    return folder / "checkpoints/latest.safetensors"


def stop(folder, at_row):
    steps = [0]
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: steps[-1] >= at_row, report=lambda step, row: steps.append(step))
    return state_path(folder, state_steps(folder)[0])


def test_the_network_is_impalas():
    """The count is of three stages of 16, 32 and 32 channels, 256 units, and Procgen's 15 actions."""
    assert sum(map(torch.numel, Impala((64, 64, 3), [16, 32, 32], [256], 15, "relu").parameters())) == 625_999

    network, frames = Impala((9, 7, 3), [4, 5], [6], 2, "relu"), torch.randint(256, (2, 9, 7, 3))
    x = frames.permute(0, 3, 1, 2) / 255
    for stage in network.stages:
        x = functional.max_pool2d(stage.entry(x), 3, 2, 1)
        for block in stage.blocks:
            x = x + block.second(block.first(x.relu()).relu())
    expected = network.head(network.dense[0](x.relu().permute(0, 2, 3, 1).flatten(1)).relu())
    assert_close(network(frames.byte()), expected)


@pytest.mark.parametrize(
    ("shape", "channels_first"),
    [
        ((5, 6), lambda frame: frame[None]),
        ((5, 6, 3), lambda frame: frame.permute(2, 0, 1)),
        ((4, 5, 6), lambda frame: frame),
        ((2, 5, 6, 3), lambda frame: frame.permute(0, 3, 1, 2).flatten(0, 1)),
        ((2, 3, 5, 6), lambda frame: frame.flatten(0, 1)),
    ],
)
def test_every_layout_is_read_as_the_picture_that_it_is(shape, channels_first):
    frame = torch.arange(np.prod(shape), dtype=torch.uint8).reshape(shape)
    [image] = Impala(shape, [2], [], 1, "relu").images(frame.reshape(1, -1))
    assert_close(image, channels_first(frame) / 255)


@pytest.mark.slow
def test_ppo_with_drac_plays_unseen_levels_of_harvest_far_better_than_chance(tmp_path):
    """Random play scores about 0, and 5 is perfect."""
    params = {"channels": [8], "net_arch": [64], "learning_rate": 3e-3, "gamma": 0.6}
    params |= {"n_steps": 8, "batch_size": 64, "augmentation": "grayscale"}
    spec = {"env": "rlboard/Harvest-v0", "algorithm": "ppo", "steps": 6000, "params": params}
    last = read_rows(train_here(tmp_path, spec | {"evaluation": AT_THE_END | {"test_episodes": 30}}))[-1]
    assert last["seen_return"] > 2.5
    assert last["test_return"] > 2.5


@pytest.mark.parametrize(
    ("algorithm", "env_kwargs", "params"),
    [
        ("dqn", {"shape": [4, 6, 6]}, {}),
        ("a2c", {"shape": [6, 6]}, {"n_steps": 2, "normalize_advantage": True}),
        ("ppo", {"continuous": True}, {"augmentation": "crop", "mixed_precision": True}),
    ],
)
def test_it_learns_and_its_file_plays_as_it_did(tmp_path, algorithm, env_kwargs, params):
    params = params | {"gamma": 0.0, "learning_rate": 0.01, "net_arch": []}
    evaluation = AT_THE_END | {"episodes": 3}
    spec = spec_of(algorithm, params, env_kwargs=env_kwargs, steps=640, evaluation=evaluation)
    folder = train_here(tmp_path, spec)
    policy = load_policy(latest(folder))
    episodes = play(policy, make_env(policy.env, policy.env_kwargs), 3, stream_seed(0, Stream.EVALUATION))
    assert read_rows(folder)[-1]["eval_return"] == np.mean([episode.score for episode in episodes]) == 10
    loaded = torch.nn.ModuleDict(load_networks(latest(folder))).state_dict()
    assert_close(loaded, load_file(latest(folder)), rtol=0, atol=0)


def test_a_policy_refuses_frames_that_it_would_misread(tmp_path):
    policy = load_policy(latest(train_here(tmp_path, spec_of(steps=8))))
    frame = np.full((6, 6, 3), 200, np.uint8)
    assert policy.act(frame.astype(float)) == policy.act(frame.tolist()) == policy.act(frame)
    for wrong, says in [(frame.T, "has shape"), (frame[1:], "has shape"), (frame / 255, "whole numbers")]:
        with pytest.raises(InvalidInput, match=says):
            policy.act(wrong)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "ends"), [(a, e) for a in PARAMS for e in ("terminated", "truncated")])
def test_truncation_bootstraps_and_termination_does_not(tmp_path, algorithm, ends):
    """With a reward of 1 for ever and gamma 0.5, the value is 2."""
    params = {"learning_rate_schedule": "linear", "learning_rate": 0.01}
    params |= {"dqn": {"batch_size": 8}, "ppo": {"n_steps": 2, "n_epochs": 2}, "a2c": {"n_steps": 1}}[
        algorithm
    ]
    spec = spec_of(algorithm, params | {"n_envs": 2}, env_kwargs={"ends": ends}, steps=200, log_every=200)
    networks, frame = load_networks(latest(train_here(tmp_path, spec))), torch.full((1, 6, 6, 3), 200)
    if actor := networks.get("actor"):
        value = networks["critic"](actor.features(actor.images(frame)))
    else:
        value = networks["q"](frame).max()
    assert value.item() == pytest.approx(1 if ends == "terminated" else 2, abs=0.1)


def test_rewards_are_clipped_for_learning_but_not_in_returns():
    envs = new_batch(lambda: make_env("Lamp-v0", {"pay": 7, "clip": True, "ends": "terminated"}), frames=True)
    assert step_envs(envs, np.array([0])).reward.tolist() == [1]
    assert envs.episodes.metrics()["train_return"] == 7


@every_algorithm
def test_frames_are_stored_and_saved_as_bytes(tmp_path, algorithm):
    params = {"learning_starts": 64} if algorithm == "dqn" else {"n_steps": 5}
    saved = load_file(stop(new_folder(tmp_path, spec_of(algorithm, params)), at_row=32))
    stored = [each for each in saved.values() if each.shape[-1:] == (108,) and each.numel() == 32 * 108]
    # A rollout has each frame once, and a replay buffer the next one too.
    assert [each.dtype for each in stored] == [torch.uint8] * (2 if algorithm == "dqn" else 1)
    assert stored[0].max() > 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("ppo", {"n_steps": 3, "augmentation": "random-conv", "normalize_rewards": True}),
        ("a2c", {}),
        ("dqn", {}),
    ],
)
def test_stops_change_no_bit(tmp_path, algorithm, params):
    spec = spec_of(algorithm, params, env="rlboard/Harvest-v0", preset=False, steps=240)
    alone, folder = train_here(tmp_path, spec), new_folder(tmp_path, spec)
    # In the middle of a rollout: in the first episodes, and in the second ones.
    stop(folder, at_row=32)
    stop(folder, at_row=224)
    train_in(folder)
    assert (weights_of(folder), rows_without_times(folder)) == (weights_of(alone), rows_without_times(alone))
    assert not any(event.warnings for event in read_events(folder))


def test_the_augmentation_changes_on_a_live_run_as_by_a_schedule(tmp_path):
    def actor(folder):
        return load_policy(latest(folder)).network.stages[0].entry.weight

    def changed(**params):
        stop(folder := new_folder(tmp_path, spec_of()), at_row=64)
        add_command(folder, "params", params=params)
        return train_in(folder)

    folder = changed(augmentation="cutout")
    assert ["drac_value_loss" in row for row in read_rows(folder)] == [False, False, True, True, True]
    assert not any(event.warnings for event in read_events(folder))
    scheduled = train_here(tmp_path, spec_of(schedule=[{"step": 64, "params": {"augmentation": "cutout"}}]))
    assert torch.equal(actor(folder), actor(scheduled))
    assert not torch.equal(actor(folder), actor(changed(augmentation="cutout", augmentation_coef=5.0)))


def test_an_agent_takes_over_from_one_with_another_augmentation():
    """As the member of a population does from its donor."""
    donor, envs = agent_and_envs(spec_of(params={"augmentation": "random-conv"}))
    for step in range(0, 48, 8):
        donor.algorithm.learn(step_envs(envs, donor.algorithm.act(envs.observations, step)), step + 8)
    member, _ = agent_and_envs(spec_of(params={"augmentation": "none"}))
    assert member.load_state(donor.weights(), donor.state()) is None
    assert_close(member.weights(), donor.weights(), rtol=0, atol=0)
    for part in ("optimizer", "rollout"):
        ours, theirs = (agent.state()["algorithm"]["actor_critic"][part] for agent in (member, donor))
        assert_close(ours, theirs, rtol=0, atol=0)


def test_drac_is_ppo_on_plain_frames_plus_its_weighted_terms():
    spec = spec_of(params={"augmentation": "grayscale", "augmentation_coef": 30.0})
    agent, envs = agent_and_envs(spec)
    ppo, zeros = agent.algorithm.actor_critic, torch.zeros(8)
    images = ppo.actor.images(torch.from_numpy(envs.observations))
    outputs, value = ppo.outputs_and_values(images)
    log_prob, entropy = ppo.distribution.log_prob_and_entropy(outputs, zeros.long())
    recorded = log_prob.detach(), zeros + 1, zeros
    ppo.samples = RolloutSamples(torch.from_numpy(envs.observations), zeros.long(), *recorded, zeros)

    grey = (images * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(dim=1, keepdim=True)
    grey_outputs, grey_value = ppo.outputs_and_values(grey.expand_as(images))
    policies = (torch.distributions.Categorical(logits=each) for each in (outputs.detach(), grey_outputs))
    terms = (
        torch.distributions.kl_divergence(*policies).mean() + (grey_value - value.detach()).square().mean()
    )
    ppo_loss = PpoLoss(ppo.params, 0.2)
    plain = ppo_loss(EvaluatedActions(log_prob, entropy, value, *recorded))["loss"]
    loss, expected = ppo.loss_terms(torch.arange(8), zeros + 1, ppo_loss)["loss"], plain + 30 * terms
    parameters = parameters_of(ppo.optimizer)
    assert loss.item() == pytest.approx(expected.item())
    assert loss.item() != pytest.approx(plain.item())
    assert_close(*(torch.autograd.grad(each, parameters, retain_graph=True) for each in (loss, expected)))


@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
def test_a_batch_gives_the_same_gradient_in_chunks(algorithm):
    def first_update(chunk):
        agent, envs = agent_and_envs(spec_of(algorithm, {"n_epochs": 1} if algorithm == "ppo" else {}))
        learner, step, metrics = agent.algorithm, 0, {}
        learner.actor_critic.chunk_size = chunk
        while not metrics:
            metrics = learner.learn(step_envs(envs, learner.act(envs.observations, step)), step := step + 8)
        return metrics, [each.grad for each in parameters_of(learner.actor_critic.optimizer)]

    assert_close(first_update(5), first_update(1000), rtol=1e-4, atol=1e-6)


@every_algorithm
def test_a_reward_that_is_not_finite_fails_the_run_and_keeps_good_weights(tmp_path, algorithm):
    folder = new_folder(tmp_path, spec_of(algorithm, env_kwargs={"pay": "nan"}))
    with pytest.raises(RlboardError, match="diverged"):
        train_in(folder)
    assert all(tensor.isfinite().all() for tensor in load_file(latest(folder)).values())
