"""Action masks, and the actions that have several parts. `Doors-v0` raises at any invalid action."""

import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from harness import ROOT, new_folder, read_rows, train_here, train_in, weights_of
from masked_envs import MaskedRelay
from rlboard import InvalidInput, export_onnx, load_policy, make_env, record_policy
from rlboard.env_factory.masks import MaskLayout, MaskReader
from rlboard.rundir.commands import read_events
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.spec.resolve import params_as_trained
from rlboard.trainer.algorithms.dqn import QLearner
from rlboard.trainer.algorithms.optimizers import adam
from rlboard.trainer.buffers.masked_replay import MaskedReplayBuffer
from rlboard.trainer.checkpoints.weights import read_weights
from rlboard.trainer.distributions.base import make_distribution
from rlboard.trainer.run.loop import Stopped
from stepping import new_batch, step_envs

SMALL = {
    "ppo": {"n_steps": 8, "n_epochs": 1, "batch_size": 8},
    "a2c": {},
    "dqn": {"learning_starts": 16, "batch_size": 4, "buffer_size": 20, "exploration_final_eps": 0.3},
}
BEST = "checkpoints/best.safetensors"


def spec_of(algorithm="ppo", params=None, fields=None, **env_kwargs):
    evaluation = {"every": 48, "episodes": 1, "validation_episodes": 1, "test_episodes": 1}
    spec = {"env": "Doors-v0", "env_kwargs": env_kwargs, "algorithm": algorithm, "steps": 48, "log_every": 48}
    params = {"n_envs": 2} | SMALL[algorithm] | (params or {})
    return spec | {"params": params, "evaluation": evaluation} | (fields or {})


def params_in(folder):
    return json.loads((folder / "config.json").read_text())["params"]


TORCH, GRU, IMPALA = {"backend": "torch"}, {"model": "gru"}, {"model": "impala"}
MEMORY = {"hidden_dim": 4, "sequence_length": 2}
slow = pytest.mark.slow
RUNS = [
    spec_of("ppo", actions="multi_discrete", place="method"),
    spec_of("a2c", actions="multi_binary", place="observation"),
    spec_of("dqn"),
    pytest.param(spec_of("ppo", None, TORCH, actions="multi_binary"), marks=slow),
    pytest.param(spec_of("dqn", {"double_q": True}, TORCH, place="observation"), marks=slow),
    pytest.param(spec_of("a2c", MEMORY, GRU, actions="multi_discrete"), marks=slow),
    pytest.param(spec_of("dqn", MEMORY | {"buffer_size": 40}, GRU, place="method"), marks=slow),
    pytest.param(
        spec_of("ppo", {"augmentation": "crop"}, IMPALA, actions="multi_discrete", image=True), marks=slow
    ),
    pytest.param(spec_of("dqn", None, IMPALA, image=True), marks=slow),
    pytest.param(spec_of("ppo", None, {"model": "cnn"}, image=True, place="observation"), marks=slow),
]


@pytest.mark.parametrize("spec", RUNS)
def test_no_invalid_action_in_training_evaluation_or_the_exported_graph_and_resuming_is_exact(tmp_path, spec):
    folder, calls = new_folder(tmp_path, spec), itertools.count()
    with pytest.raises(Stopped):
        train_in(folder, should_stop=lambda: next(calls) == 13)
    assert weights_of(train_in(folder)) == weights_of(train_here(tmp_path, spec))
    assert params_in(folder)["action_masks"] is True
    assert read_weights(folder / BEST)[0].format_version >= 4

    exported, policy = export_onnx(folder / BEST, tmp_path / "policy.onnx"), load_policy(folder / BEST)
    assert exported.inputs[:2] == ["observation", "action_mask"]
    session, env = onnxruntime.InferenceSession(exported.path), make_env("Doors-v0", spec["env_kwargs"])
    dtype = np.uint8 if spec.get("model") == "impala" else np.float32
    memory = {"state": np.zeros((1, 4), np.float32)} if "state" in exported.inputs else {}
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        mask = MaskReader(env).read(observation, info)
        flat = spaces.flatten(env.observation_space, observation).astype(dtype)
        [action] = session.run(["action"], {"observation": flat[None], "action_mask": mask[None]} | memory)[0]
        policy.reset()
        assert np.array_equal(action, policy.act(observation, mask=mask))
        env.step(action)
        env.reset(seed=seed)
        env.step(policy.act(observation, mask=mask, deterministic=False))


@slow
def test_sb3_contribs_check(tmp_path):
    """Of 70 actions 55 are invalid. SB3-Contrib asks for 3,000 steps, and so trains on two rollouts."""
    evaluation = {"every": 4096, "episodes": 1, "validation_episodes": 1, "test_episodes": 20}
    spec = {
        "env": "Echo70-v0",
        "algorithm": "ppo",
        "steps": 4096,
        "backend": "numba",
        "evaluation": evaluation,
    }
    masked, plain = (
        read_rows(train_here(tmp_path, spec | {"params": params}))[-1]["test_return"]
        for params in ({"gamma": 0.4}, {"gamma": 0.4, "action_masks": False})
    )
    assert masked > 90
    assert 20 < plain < 45


def test_a_stored_run_with_masks_plays_and_resumes(tmp_path):
    [stored] = (ROOT / "tests/formats/masks4/runs").iterdir()
    folder = shutil.copytree(stored, tmp_path / stored.name)
    policy = load_policy(folder / "checkpoints/latest.safetensors")
    assert (policy.masked, policy.act(np.zeros(3), mask=[0, 0, 0, 0, 1])) == (True, 2)
    assert read_rows(train_in(folder))[-1]["step"] == 48
    assert [warning for event in read_events(folder) for warning in event.warnings] == []


def test_a_policy_that_was_trained_with_masks_needs_a_sound_one_and_its_video_has_them(tmp_path):
    folder = train_here(tmp_path, spec_of(place="observation"))
    policy, view = load_policy(folder / BEST), np.zeros(3, np.float32)
    assert policy.act({"view": view, "action_mask": np.array([0, 0, 0, 1, 0])}) == 1
    folder = train_here(tmp_path, spec_of())
    policy = load_policy(folder / BEST)
    for mask, says in [
        (None, "is required"),
        ([1, 1], "has 2 flags"),
        ([0] * 5, "allows no action"),
        ([0, 2, 3, 4, 1], "only true and false"),
    ]:
        with pytest.raises(InvalidInput, match=f"mask: .*{says}"):
            policy.act(view, mask=mask)
    policy.set_random_seed(0)
    assert {policy.act(view, mask=[1, 0, 0, 1, 0], deterministic=False) for _ in range(40)} == {-2, 1}
    assert len(record_policy(folder / BEST, tmp_path / "policy.gif", episodes=3).returns) == 3


@slow
@pytest.mark.parametrize("algorithm", ["ppo", "sac", "td3"])
def test_continuous_actions_are_drawn_if_the_policy_has_a_distribution(tmp_path, algorithm):
    spec = {
        "env": "Pendulum-v1",
        "algorithm": algorithm,
        "steps": 1,
        "preset": False,
        "env_kwargs": {"max_episode_steps": 1},
    }
    spec["params"] = {"net_arch": [4]} | ({"log_std_init": -3} if algorithm == "ppo" else {})
    policy, view = load_policy(train_here(tmp_path, spec) / BEST), np.zeros(3, np.float32)
    if algorithm == "td3":
        with pytest.raises(InvalidInput, match="deterministic: td3's policy has no distribution"):
            policy.act(view, deterministic=False)
        return
    policy.set_random_seed(0)
    drawn = np.array([policy.act(view, deterministic=False) for _ in range(400)])
    assert np.median(drawn) == pytest.approx(policy.act(view)[0], abs=0.3)
    assert drawn.std() == pytest.approx(np.exp(-3), rel=0.15) if algorithm == "ppo" else drawn.std() > 0.3


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        (spec_of(fault="short"), "has 4 flags, but Discrete.* has 5 choices"),
        (spec_of(fault="closed"), "allows no action"),
        (spec_of(fault="closed", actions="multi_binary"), "no choice for part 0"),
        (spec_of(fault="not at reset"), "reset should give one too"),
        (
            spec_of(params={"action_masks": True}, place="nowhere"),
            "params.action_masks: Doors-v0 gives no masks",
        ),
        (spec_of("dqn", actions="multi_discrete"), "multi_discrete action space.*use 'ppo' or 'a2c'"),
        (spec_of(fields={"evaluation": {"test_env_kwargs": {"place": "nowhere"}}}), "leave the action masks"),
    ],
)
def test_a_wrong_mask_is_refused_at_submission(tmp_path, spec, says):
    with pytest.raises(InvalidInput, match=says):
        new_folder(tmp_path, spec)


def test_a_mask_that_allows_nothing_in_the_middle_of_an_episode_is_an_error(tmp_path):
    with pytest.raises(InvalidInput, match="allows no action"):
        train_here(tmp_path, spec_of(fault="closed later"))


def test_an_algorithm_that_cannot_honour_masks_trains_only_if_they_are_turned_off(tmp_path, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "a2c", replace(ALGORITHMS["a2c"], takes_masks=False))
    with pytest.raises(
        InvalidInput, match=r"a2c cannot honour .* use 'dqn' or 'ppo', or set params.action_masks"
    ):
        new_folder(tmp_path, spec_of("a2c"))
    assert params_in(new_folder(tmp_path, spec_of("a2c", {"action_masks": False})))["action_masks"] is False


def test_a_stored_run_from_before_masks_goes_on_without_them_in_a_group_of_its_own(viewer):
    spec = spec_of(fault="unguarded")
    train_here(viewer.data, spec)
    folder = new_folder(viewer.data, spec | {"seed": 1})
    config = json.loads((folder / "config.json").read_text())
    del config["params"]["action_masks"]
    (folder / "config.json").write_text(json.dumps(config))
    metadata, _ = read_weights(train_in(folder) / BEST)
    assert (metadata.masked, metadata.format_version) == (False, 2)
    assert params_as_trained("ppo", "mlp", config["params"])["action_masks"] is False
    assert len({viewer.get(f"/runs/{each.name}")["group"] for each in folder.parent.iterdir()}) == 2


@pytest.mark.parametrize(("double_q", "loss"), [(False, 1.5), (True, 0.5)])
def test_dqns_target_takes_the_best_allowed_action(double_q, loss):
    network, replay = torch.nn.Linear(1, 3, bias=False), MaskedReplayBuffer(1, 1, 3, np.float32)
    replay.add_masks(np.array([[False, True, True]]), np.array([True]))
    replay.add([0.0], 0, 0.0, [1.0], False)
    learner = QLearner(network, adam(network.parameters(), 0.1), replay, 1, 0.5, 9, double_q, None, 0)
    network.weight.data[:, 0], learner.target.weight.data[:, 0] = torch.tensor([[9.0, 1, 3], [8, 4, 2]])
    # The target is half of 4, or with double Q half of 2. Q(s, a) is 0, and Huber's loss takes off a half.
    assert learner.gradient_step()[0] == loss


@pytest.mark.parametrize(
    ("space", "odds", "mask", "action"),
    [
        (spaces.MultiDiscrete([3, 2]), [1, 3, 96, 5, 7], [1, 1, 0, 1, 0], [1, 0]),
        (spaces.MultiBinary(3), [3, 5, 7], [1, 1, 1, 0, 0, 1], [1, 0, 1]),
    ],
)
def test_only_the_allowed_choices_count_in_the_probability_and_the_entropy(space, odds, mask, action):
    distribution = make_distribution(space)
    logits = distribution.mask(torch.tensor([odds]).log(), torch.tensor([mask]).bool())
    log_prob, entropy = distribution.log_prob_and_entropy(logits, torch.tensor([action]).float())
    # One part is left with a choice, at 1 to 3.
    assert (log_prob.exp().item(), entropy.item()) == pytest.approx((0.75, 0.562335))
    drawn = distribution.sample(logits.numpy().repeat(2000, axis=0), np.random.default_rng(0))
    assert (drawn == action).all(axis=1).mean() == pytest.approx(0.75, abs=0.03)


def test_a_mask_may_be_given_part_by_part_as_gymnasium_samples_with():
    layout = MaskLayout(spaces.MultiDiscrete([2, 3], start=[1, 10]))
    mask = layout.checked((np.array([0, 1]), np.array([0, 0, 1])))
    assert layout.random_action(mask, np.random.default_rng(0)).tolist() == [2, 12]


def test_each_player_of_a_parallel_game_has_its_own_mask():
    class OnlyChoice:
        masked = True

        def act(self, observation, player=None, *, mask):
            return int(mask.argmax())

    envs = new_batch(MaskedRelay, n_envs=2, masked=True)
    for _ in range(30):
        step_envs(envs, envs.action_masks().argmax(axis=1))
    assert not envs.play_episode(OnlyChoice(), 0, 100, lambda: None).is_cut
