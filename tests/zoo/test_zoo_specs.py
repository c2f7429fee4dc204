"""The spec for an entry means what the entry means, and names whatever it cannot honour."""

import json
import sys

import pytest

from harness import cli
from rlboard.errors import InvalidInput

PPO = """
Pendulum-v1:
  n_envs: 4
  n_timesteps: !!float 1e5
  policy: 'MlpPolicy'
  learning_rate: lin_3e-4
  use_sde: True
  sde_sample_freq: 4
  normalize: "{'norm_obs': False, 'norm_reward': True}"
  frame_stack: 2
  env_kwargs: {g: 9.0}
  env_wrapper:
    - rl_zoo3.wrappers.FrameSkip: {skip: 2}
    - sb3_contrib.common.wrappers.TimeFeatureWrapper
  policy_kwargs: "dict(log_std_init=-2, ortho_init=False,
                       activation_fn=nn.GELU, net_arch=dict(pi=[32], vf=[64, 64]))"
"""
PPO_SPEC = {
    "env": "Pendulum-v1",
    "algorithm": "ppo",
    "model": "mlp",
    "steps": 100_000,
    "preset": False,
    "params": {
        "activation": "gelu",
        "critic_net_arch": [64, 64],
        "learning_rate": 3e-4,
        "learning_rate_schedule": "linear",
        "log_std_init": -2,
        "n_envs": 4,
        "net_arch": [32],
        "normalize_observations": False,
        "normalize_rewards": True,
        "ortho_init": False,
        "sde_sample_freq": 4,
        "use_sde": True,
    },
    "env_kwargs": {"g": 9.0},
    "wrappers": [
        {"name": "RepeatAction", "kwargs": {"num_repeats": 2}},
        {"name": "TimeFeatureWrapper", "kwargs": {}},
        {"name": "FrameStackObservation", "kwargs": {"stack_size": 2, "padding_type": "zero"}},
    ],
}
STEPS = "n_timesteps: 1000\n"


def fields(remarks):
    return [remark.field for remark in remarks]


def test_a_whole_entry(from_zoo):
    result = from_zoo(PPO, env=None)
    assert (result.spec, result.entry, result.unhonoured, result.notes) == (PPO_SPEC, "Pendulum-v1", [], [])


@pytest.mark.parametrize(
    ("algorithm", "env", "text", "params"),
    [
        ("dqn", "CartPole-v1", "", {"target_update_interval": 10_000}),
        (
            "dqn",
            "CartPole-v1",
            "gradient_steps: -1",
            {"gradient_steps": -1, "target_update_interval": 10_000},
        ),
        ("td3", "Pendulum-v1", "", {"noise_std": 0}),
        (
            "ddpg",
            "Pendulum-v1",
            "noise_type: normal\nnoise_std: 0.5\ntrain_freq: [1, episode]",
            {"noise_type": "normal", "noise_std": 0.5, "train_freq": 1, "train_freq_unit": "episode"},
        ),
        ("sac", "Pendulum-v1", "policy_kwargs: dict(log_std_init=-3)\ntarget_update_interval: 1", {}),
        ("sac", "Pendulum-v1", "use_sde: true\nsde_sample_freq: 64", {"use_sde": True}),
        ("sac", "Pendulum-v1", "ent_coef: auto_0.1\ntarget_update_interval: 2", {"ent_coef": "auto_0.1"}),
        ("tqc", "Pendulum-v1", "policy_kwargs: {n_quantiles: 30}", {"n_quantiles": 30}),
        ("a2c", "Pendulum-v1", "policy_kwargs: dict(optimizer_class=th.optim.Adam)", {"use_rms_prop": False}),
        ("ppo", "Taxi-v4", "", {"action_masks": False}),
        (
            "ppo",
            "Pendulum-v1",
            "env_wrapper: [gymnasium.wrappers.RescaleAction: {min_action: 10, max_action: 50}]",
            {"rescale_actions": False},
        ),
        (
            "her",
            "rlboard/BitFlipping-v0",
            "model_class: dqn\nn_sampled_goal: 2\nonline_sampling: true\ntarget_update_interval: 5",
            {"use_her": True, "n_sampled_goal": 2, "target_update_interval": 5},
        ),
    ],
)
def test_sb3s_meaning_is_written_out(from_zoo, algorithm, env, text, params):
    result = from_zoo(STEPS + text, algorithm, env)
    del result.spec["params"]["net_arch"]
    assert (result.spec["params"], result.unhonoured) == (params, [])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("gama: 0.9", "gama"),
        ('normalize: {norm_obs: no, norm_reward: no, "\\ud800\\n": 1}', "normalize.\\ud800\\n"),
        ("gamma: 7", "gamma"),
        ("gamma: .nan", "gamma"),
        ("gamma: 2020-01-01", "gamma"),
        ("buffer_size: 1000", "buffer_size"),
        ("learning_rate: cos_0.1", "learning_rate"),
        ("learning_rate: lin_7", "learning_rate"),
        ("callback: [mine.Callback]", "callback"),
        ("normalize: dict(norm_obs=False, norm_reward=False, clip_obs=5)", "normalize.clip_obs"),
        ("normalize: dict(norm_obs=False, norm_reward=False, gamma=0.9)", "normalize.gamma"),
        ("normalize: print(1)", "normalize"),
        ("policy: mine.Policy", "policy"),
        ("policy_kwargs: print(1)", "policy_kwargs"),
        ("policy_kwargs: dict(activation_fn=nn.SiLU)", "policy_kwargs.activation_fn"),
        ("policy_kwargs: dict(net_arch=[size()])", "policy_kwargs.net_arch"),
        ("policy_kwargs: dict(squash_output=True)", "policy_kwargs.squash_output"),
        ("policy_kwargs: dict(optimizer_kwargs={})", "policy_kwargs.optimizer_kwargs.eps"),
        ("policy_kwargs: dict(features_extractor_class=Mine)", "policy_kwargs.features_extractor_class"),
        ("env_wrapper: this.Wrapper", "env_wrapper.this.Wrapper"),
        ("env_wrapper: gymnasium.wrappers.RecordVideo", "env_wrapper.gymnasium.wrappers.RecordVideo"),
        ("env_wrapper: [rl_zoo3.wrappers.FrameSkip: {skp: 1}]", "env_wrapper.rl_zoo3.wrappers.FrameSkip.skp"),
        ("vec_env_wrapper: mine.Wrapper", "vec_env_wrapper.mine.Wrapper"),
        ("frame_stack: 5000", "frame_stack.stack_size"),
        ("env_kwargs: {data_file: prices.csv}", "env_kwargs.data_file"),
    ],
)
def test_what_cannot_be_honoured_is_named_and_left_out(from_zoo, text, named):
    result = from_zoo(STEPS + text)
    assert fields(result.unhonoured) == [named]
    assert {name for name, value in result.spec["params"].items() if value} <= {"net_arch"}
    assert not result.spec.keys() & {"wrappers", "env_kwargs"}
    assert "this" not in sys.modules


def test_a_recurrent_entry_is_the_model_lstm_with_its_difference_named(from_zoo):
    result = from_zoo(STEPS + "policy: MlpLstmPolicy", "ppo_lstm", "CartPoleNoVel-v1")
    assert [result.spec[name] for name in ("env", "algorithm", "model")] == ["CartPole-v1", "ppo", "lstm"]
    assert result.spec["wrappers"] == [{"name": "MaskObservation", "kwargs": {"indices": [1, 3]}}]
    sizes = {"hidden_dim": 256, "num_layers": 1, "net_arch": [64, 64]}
    assert result.spec["params"] == sizes | {"n_steps": 128, "batch_size": 128, "sequence_length": 128}
    assert fields(result.unhonoured) == ["policy_kwargs.enable_critic_lstm"]


@pytest.mark.parametrize(
    ("env", "heading", "made", "notes"),
    [
        ("CartPole-v1", "CartPole-v0", "CartPole-v1", 1),
        ("CartPole-v0", "CartPole-v0", "CartPole-v0", 0),
        ("CartPole", "CartPole-v0", "CartPole-v1", 2),
        ("Pendulum-v0", "Pendulum-v0", "Pendulum-v1", 1),
        ("Acrobot-v1", "default", "Acrobot-v1", 1),
    ],
)
def test_another_version_or_the_default_stands_in_and_is_told(from_zoo, env, heading, made, notes):
    text = "".join(f"{name}:\n  {STEPS}" for name in ("default", "atari", "CartPole-v0", "Pendulum-v0"))
    result = from_zoo(text, env=env)
    assert (result.entry, result.spec["env"], result.unhonoured) == (heading, made, [])
    assert fields(result.notes) == ["env"] * notes


def test_an_environment_that_cannot_be_made_still_gets_its_spec(from_zoo):
    result = from_zoo(STEPS + "gamma: 0.9", env="AntBulletEnv-v0")
    assert (result.spec["params"]["gamma"], fields(result.unhonoured)) == (0.9, ["env"])


@pytest.mark.parametrize(
    ("text", "algorithm", "env", "message"),
    [
        (PPO, "trpo", None, "algorithm: unknown algorithm of the Zoo's 'trpo'"),
        (PPO, "ppo", "Acrobot-v1", "env: there is no entry for it"),
        (STEPS, "ppo", None, "env: is required"),
        (STEPS + "model_class: sac", "td3", "Pendulum-v1", "the entry's model_class is sac"),
    ],
    ids=range(4),
)
def test_requests_with_no_answer(from_zoo, text, algorithm, env, message):
    with pytest.raises(InvalidInput, match=message):
        from_zoo(text, algorithm, env)


def test_the_command_prints_the_spec_even_if_it_falls_short(tmp_path):
    path = tmp_path / "ppo.yml"
    path.write_text(PPO, encoding="utf-16")
    whole = cli("spec", "--zoo", path, "--algorithm", "ppo", "--env", "Pendulum-v1")
    assert (whole.returncode, json.loads(whole.stdout), whole.stderr) == (0, PPO_SPEC, "")
    path.write_text(PPO + "  callback: mine.Callback\n")
    partial = cli("spec", "--zoo", path)
    assert (partial.returncode, json.loads(partial.stdout)) == (1, PPO_SPEC)
    assert partial.stderr.startswith("Not honoured: callback: ")
    missing = cli("spec", "--zoo", tmp_path / "sac.yml")
    assert (missing.returncode, missing.stdout) == (2, "")


@pytest.mark.slow
def test_a_server_gives_the_same_spec_and_accepts_it(viewer, tmp_path):
    result = viewer.client.zoo_spec(PPO + "  verbose: 1\n  tau: 1\n", "ppo")
    assert result["spec"] == PPO_SPEC
    assert [remark["field"] for remark in result["notes"] + result["unhonoured"]] == ["verbose", "tau"]
    (tmp_path / "ppo.yml").write_text(PPO)
    assert json.loads(cli("spec", "--zoo", tmp_path / "ppo.yml", "--url", viewer.url).stdout) == PPO_SPEC
    assert len(viewer.client.submit(result["spec"])) == 1
    with pytest.raises(InvalidInput, match="zoo: cannot be read as YAML"):
        viewer.client.zoo_spec("a: [", "ppo")
