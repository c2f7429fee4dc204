"""`rlboard convert` and `rlboard export` to a zip, with Stable-Baselines3 itself.

`benchmarks/sb3_zips.py` has many more cases, on trained models.
"""

import base64
import io
import json
import os
import pickle
import shlex
import subprocess
import sys
import warnings
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import QRDQN, TQC, TRPO, MaskablePPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlboard
from harness import cli, train_here
from made_weights import weights_file
from rlboard import InvalidInput
from rlboard.trainer.sb3_zip.tensor_files import read_tensors
from spaced_envs import MaskedSpaced, Spaced

UNEVALUATED = {"preset": False, "backend": "torch", "evaluation": {"every": 0, "test_episodes": 0}}


@pytest.fixture(autouse=True)
def no_advice_on_batches():
    warnings.filterwarnings("ignore", "You have specified a mini-batch")


def new_model(kind, env, **policy_kwargs):
    """A small model, each of whose tensors is random, so that no two can be mistaken for each other."""
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gymnasium.spaces.Dict) else "MlpPolicy"
    sizes = {"n_steps": 8} if kind in (PPO, A2C, MaskablePPO, TRPO) else {"buffer_size": 300}
    use_sde = {"use_sde": True} if policy_kwargs.pop("use_sde", False) else {}
    model = kind(policy, env, seed=0, policy_kwargs={"net_arch": [8, 6]} | policy_kwargs, **sizes, **use_sde)
    for parameter in model.policy.parameters():
        parameter.data.normal_(std=0.4 if parameter.ndim > 1 else 0.05)
    return model


def convert(model, folder, env="CartPole-v1", **options):
    model.save(folder / "model.zip")
    return rlboard.convert_sb3(folder / "model.zip", folder / "w.safetensors", env, **options)


def assert_same_actions(model, weights, normalize=lambda observation: observation):
    policy = rlboard.load_policy(weights)
    policy.observation_space.seed(0)
    mask = np.arange(6) != 1 if policy.masked else None
    masks = {"action_masks": mask} if policy.masked else {}
    observations = [policy.observation_space.sample() for _ in range(20)]
    ours = np.array([policy.act(each, mask=mask) for each in observations])
    theirs = [model.predict(normalize(each), deterministic=True, **masks)[0] for each in observations]
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
    assert len(np.unique(ours, axis=0)) > 1


def rewrite(path, **members):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | members
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("kind", "observations", "actions", "kwargs"),
    [
        (PPO, "image", "box", {"net_arch": {"pi": [8], "vf": [5, 4]}, "use_sde": True}),
        (A2C, "multi_discrete", "multi_discrete", {"activation_fn": torch.nn.ELU}),
        (MaskablePPO, "matrix", "multi_binary", {}),
        (DQN, "dict", "discrete", {}),
        (SAC, "discrete", "box", {"n_critics": 3}),
        (TD3, "multi_binary", "box", {}),
        (SAC, "matrix", "box", {"use_sde": True, "clip_mean": 0.5}),
        (DDPG, "matrix", "box", {"net_arch": {"pi": [8], "qf": [5, 4]}}),
        (TQC, "matrix", "box", {"n_quantiles": 5}),
    ],
)
def test_a_model_comes_over_and_goes_back_whole(tmp_path, kind, observations, actions, kwargs):
    env_class = MaskedSpaced if kind is MaskablePPO else Spaced
    model = new_model(kind, env_class(observations, actions), **kwargs)
    env_kwargs = {"observations": observations, "actions": actions}
    converted = convert(model, tmp_path, f"spaced_envs:{env_class.__name__}", env_kwargs=env_kwargs)
    assert converted.algorithm == kind.__name__.removeprefix("Maskable").lower()
    assert_same_actions(model, converted.path)
    exported = rlboard.export_sb3(converted.path, tmp_path / "back.zip")
    assert exported.load_with.endswith(f".{kind.__name__}")
    back = kind.load(exported.path)
    assert_same_actions(back, converted.path)
    if kind not in (PPO, MaskablePPO):
        # Those two have a layer that was restated: for pixels of 0 to 255, and as one logit for a switch.
        torch.testing.assert_close(back.policy.state_dict(), model.policy.state_dict(), atol=0, rtol=0)


def test_a_run_starts_from_the_critic_too_by_the_command_that_is_printed(tmp_path):
    model = new_model(A2C, gymnasium.make("CartPole-v1"))
    model.save(tmp_path / "model.zip")
    result = cli("convert", "model.zip", "--env", "CartPole-v1", cwd=tmp_path)
    command = shlex.split(result.stderr.partition("these weights: rlboard")[2])
    settings = ("backend=torch", "learning_rate=1e-12", "evaluation.every=0", "evaluation.test_episodes=0")
    trained = cli(*command, "--steps=8", *(f"--set={setting}" for setting in settings), cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    [latest] = tmp_path.glob("*/runs/*/checkpoints/latest.safetensors")
    observation = torch.tensor([[0.1, -0.4, 0.2, 1.0]])
    value = rlboard.load_networks(latest)["critic"](observation)
    torch.testing.assert_close(value, model.policy.predict_values(observation))


@pytest.fixture(scope="module")
def normalized():
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]), clip_obs=1.5, epsilon=0.01)
    return new_model(A2C, env).learn(24), env


@pytest.mark.parametrize("name", ["vecnormalize.pkl", "model/vecnormalize.pkl", "s.npz", "s.json"])
def test_statistics_are_honoured_with_their_clip_and_epsilon(tmp_path, normalized, name):
    model, env = normalized
    with pytest.raises(InvalidInput, match=r"trained under a VecNormalize.*--vec-normalize.*np\.savez"):
        convert(model, tmp_path, "Pendulum-v1")
    assert not (tmp_path / "w.safetensors").exists()
    fields = {
        "mean": env.obs_rms.mean.tolist(),
        "var": env.obs_rms.var.tolist(),
        "clip_obs": 1.5,
        "epsilon": 0.01,
    }
    (tmp_path / "model").mkdir()
    np.savez(tmp_path / "s.npz", **fields)
    (tmp_path / "s.json").write_text(json.dumps(fields))
    if name.endswith(".pkl"):
        env.save(tmp_path / name)
    given = None if name.endswith(".pkl") else tmp_path / name
    assert_same_actions(
        model, convert(model, tmp_path, "Pendulum-v1", vec_normalize=given).path, env.normalize_obs
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mean": [0] * 3, "var": [1] * 3}, "lacks clip_obs, epsilon"),
        ({"mean": [0] * 2, "var": [1] * 2, "clip_obs": 10, "epsilon": 0}, r"of shape \(2,\)"),
        ({"mean": [0] * 3, "var": [-1] * 3, "clip_obs": 10, "epsilon": 0}, "var not negative"),
    ],
)
def test_wrong_statistics_are_refused(tmp_path, normalized, fields, cause):
    (tmp_path / "s.json").write_text(json.dumps(fields))
    with pytest.raises(InvalidInput, match=cause):
        convert(normalized[0], tmp_path, "Pendulum-v1", vec_normalize=tmp_path / "s.json")


def test_an_off_policy_model_is_judged_by_its_last_observations(tmp_path):
    plain = new_model(DQN, gymnasium.make("CartPole-v1")).learn(40)
    assert "does not record" in convert(plain, tmp_path).notes[0]
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))
    model = new_model(DQN, env).learn(40)
    with pytest.raises(InvalidInput, match="seems to have been trained under a VecNormalize"):
        convert(model, tmp_path)
    assert convert(model, tmp_path, raw_observations=True).notes == []


class Mine(FlattenExtractor):
    pass


@pytest.mark.parametrize(
    ("kind", "kwargs", "env", "cause"),
    [
        (A2C, {"activation_fn": torch.nn.SiLU}, "CartPole-v1", "activation_fn 'SiLU'"),
        (A2C, {"features_extractor_class": Mine}, "CartPole-v1", "custom features extractor 'Mine'"),
        (TRPO, {}, "CartPole-v1", "is a model of TRPO"),
        (QRDQN, {}, "CartPole-v1", "sb3_contrib.qrdqn"),
        (A2C, {}, "Acrobot-v1", r"observations are Box.*\(4,\).*Acrobot-v1 are Box"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(tmp_path, kind, kwargs, env, cause):
    with pytest.raises(InvalidInput, match=cause):
        convert(new_model(kind, gymnasium.make("CartPole-v1"), **kwargs), tmp_path, env)


def test_no_pickle_is_ever_loaded_and_bad_files_are_named(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    path, marker, tensors = tmp_path / "model.zip", pickle.dumps(MakesFolder()), io.BytesIO()
    new_model(A2C, gymnasium.make("CartPole-v1")).save(path)
    sound = path.read_bytes()
    torch.save({"action_net.weight": MakesFolder()}, tensors)
    data = json.loads(zipfile.ZipFile(io.BytesIO(sound)).read("data"))
    (tmp_path / "s.pkl").write_bytes(marker)

    def attempt(members, **options):
        path.write_bytes(sound)
        rewrite(path, **members)
        return rlboard.convert_sb3(path, tmp_path / "w.safetensors", "CartPole-v1", **options)

    def with_marker(name):
        return {
            "data": json.dumps(
                data | {name: data[name] | {":serialized:": base64.b64encode(marker).decode()}}
            )
        }

    for name in ("policy_class", "observation_space", "action_space"):
        assert attempt(with_marker(name)).notes == []
    for members, cause in [
        ({"policy.pth": tensors.getvalue()}, "action_net.weight is not a plain tensor"),
        ({"policy.pth": bytes(17 << 20)}, "would unpack to 17,825,792 bytes"),
        ({"data": "[]"}, "not a JSON object"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            attempt(members)
    with pytest.raises(InvalidInput, match="a pickle of something else"):
        attempt({}, vec_normalize=tmp_path / "s.pkl")
    path.write_bytes(sound[:5000])
    with pytest.raises(InvalidInput, match="cannot be read as a model of Stable-Baselines3"):
        rlboard.convert_sb3(path, tmp_path / "w.safetensors", "CartPole-v1")
    assert not (tmp_path / "unpickled").exists()


def test_layers_that_an_old_model_shares_are_copied_and_settings_are_carried(tmp_path):
    """Before SB3 1.8, `net_arch=[8, dict(pi=[6], vf=[6])]` shared its first layer."""
    model = new_model(PPO, gymnasium.make("CartPole-v1"))
    model.learning_rate, model.clip_range = (lambda left: left), FloatSchedule(0.1)
    model.save(tmp_path / "model.zip")
    old = {}
    for name, tensor in model.policy.state_dict().items():
        if "value_net.0" not in name:
            old[name.replace("policy_net.0", "shared_net.0").replace("_net.2", "_net.0")] = tensor
    torch.save(old, file := io.BytesIO())
    rewrite(tmp_path / "model.zip", **{"policy.pth": file.getvalue()})
    converted = rlboard.convert_sb3(tmp_path / "model.zip", tmp_path / "w.safetensors", "CartPole-v1")
    assert converted.params == {"net_arch": [8, 6], "activation": "tanh", "n_steps": 8, "clip_range": 0.1}
    assert converted.notes == ["These settings of training are not carried: learning_rate."]
    actor = rlboard.load_policy(converted.path).network
    features = torch.tensor([[0.1, -0.4, 0.2, 1.0]])
    torch.testing.assert_close(
        actor(features), model.policy.action_net(model.policy.mlp_extractor(features)[0])
    )


def test_views_are_read_but_cannot_outgrow_their_file():
    def saved(tensor):
        torch.save({"x": tensor}, file := io.BytesIO())
        return file.getvalue()

    assert read_tensors(saved(torch.arange(6.0).reshape(2, 3).T[1:]))["x"].tolist() == [[1, 4], [2, 5]]
    with pytest.raises(ValueError, match="far larger"):
        read_tensors(saved(torch.zeros(1).expand(10**12)))


def test_what_sb3_lacks_is_not_exported(tmp_path):
    spaces = gymnasium.spaces.Box(-1, 1, (2,)), gymnasium.spaces.Discrete(2)
    result = cli("export", weights_file(tmp_path, "E", "gru", spaces=spaces), "-o", tmp_path / "m.zip")
    assert (result.returncode, "has no model like gru" in result.stderr) == (2, True)
    zipfile.ZipFile(tmp_path / "m.zip", "w").close()
    with pytest.raises(InvalidInput, match="run rlboard convert first"):
        rlboard.load_policy(tmp_path / "m.zip")


WITHOUT_RLBOARD = """
import pickle, sys
sys.modules["rlboard"] = None
import stable_baselines3
from spaced_envs import Spaced
found = []
for name, path, kwargs, observations in pickle.load(sys.stdin.buffer):
    model = getattr(stable_baselines3, name).load(path, env=Spaced(**kwargs))
    found.append([model.predict(each, deterministic=True)[0] for each in observations])
    model.learn(16).save(path)
pickle.dump(found, sys.stdout.buffer)
"""


@pytest.mark.slow
def test_exports_predict_and_learn_without_rlboard(tmp_path):
    """With rescaled actions, clipped statistics and starts. `Spaced` fails on an action outside its space."""
    cases, wanted = [], []
    for algorithm, observations, actions, params in [
        ("ppo", "dict", "box", {"n_steps": 8, "normalize_observations": True, "rescale_actions": True}),
        ("dqn", "shifted", "shifted", {"learning_starts": 4}),
    ]:
        kwargs = {"observations": observations, "actions": actions}
        spec = {"env": "spaced_envs:Spaced", "env_kwargs": kwargs, "algorithm": algorithm, "params": params}
        weights = train_here(tmp_path, spec | UNEVALUATED | {"steps": 16}) / "checkpoints/latest.safetensors"
        policy = rlboard.load_policy(weights)
        seen = [policy.observation_space.sample() for _ in range(10)]
        if algorithm == "ppo":
            seen[0]["m"] *= 100
        wanted.append([policy.act(each) for each in seen])
        cases.append(
            (algorithm.upper(), rlboard.export_sb3(weights, tmp_path / f"{algorithm}.zip").path, kwargs, seen)
        )
    environment = os.environ | {"PYTHONPATH": os.path.dirname(sys.modules["spaced_envs"].__file__)}
    child = subprocess.run(
        [sys.executable, "-c", WITHOUT_RLBOARD],
        input=pickle.dumps(cases),
        capture_output=True,
        env=environment,
    )
    assert child.returncode == 0, child.stderr.decode()
    for (name, path, kwargs, _), theirs, ours in zip(cases, pickle.loads(child.stdout), wanted, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-5, rtol=0)
        again = rlboard.convert_sb3(
            path, tmp_path / "again.safetensors", "spaced_envs:Spaced", env_kwargs=kwargs
        )
        assert again.params.get("normalize_observations", False) == (name == "PPO")


@pytest.mark.parametrize(
    ("given", "carried"),
    [
        ({}, {"noise_std": 0}),
        (
            {
                "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.5)),
                "train_freq": (2, "episode"),
                "learning_rate": LinearSchedule(0.01, 0, 1),
            },
            {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5, "train_freq": 2}
            | {"train_freq_unit": "episode", "learning_rate": 0.01, "learning_rate_schedule": "linear"},
        ),
    ],
)
def test_noise_rounds_and_schedules_are_carried(tmp_path, given, carried):
    model = TD3("MlpPolicy", "Pendulum-v1", buffer_size=300, policy_kwargs={"net_arch": [2]}, **given)
    model.save(path := tmp_path / "model.zip")
    converted = rlboard.convert_sb3(path, tmp_path / "w.safetensors", "Pendulum-v1", raw_observations=True)
    assert converted.params == {"net_arch": [2], "activation": "relu", "buffer_size": 300} | carried
    assert converted.notes == []
