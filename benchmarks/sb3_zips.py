"""How closely converted and exported policies act as their originals, after some training.

    python benchmarks/sb3_zips.py [TEXT ...]    # only the cases whose line holds one of the texts

Each case is trained in Stable-Baselines3 and converted, and trained in rlboard and exported. The exported
model then learns on. A difference is the greatest in any action, over 300 steps.

A policy on raw pixels may miss the goal by rounding alone: its sums reach hundreds, where float32 has steps
of 3e-5, and SB3 adds them in another order.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlboard
from rlboard.spec.sb3_models import ACTIVATION_CLASSES
from rlboard.trainer.sb3_zip.convert import convert_sb3
from rlboard.trainer.sb3_zip.export import export_sb3
from rlboard.trainer.sb3_zip.layers import ON_POLICY

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import spaced_envs
from harness import train_here

GOAL, STEPS = 1e-5, 300


class Case(NamedTuple):
    """`env` is an id, or the kinds of observations and actions of `spaced_envs`."""

    algorithm: str
    env: str
    params: dict[str, Any] = {}
    normalize: dict[str, Any] | None = None
    converts: bool = True

    def task(self) -> tuple[str, dict[str, str]]:
        if "/" not in self.env:
            return self.env, {}
        name = "MaskedSpaced" if self.params.get("action_masks") else "Spaced"
        return f"spaced_envs:{name}", dict(zip(("observations", "actions"), self.env.split("/"), strict=True))

    def make_env(self) -> Any:
        env, kwargs = self.task()
        return getattr(spaced_envs, env.partition(":")[2])(**kwargs) if kwargs else rlboard.make_env(env)

    def model_class(self) -> Any:
        name = "MaskablePPO" if self.params.get("action_masks") else self.algorithm.upper()
        return getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name)


_ALL = ("ppo", "a2c", "sac", "td3", "ddpg", "tqc")
_PLAIN_KINDS = ("matrix", "image", "discrete", "multi_discrete", "multi_binary", "dict")
CASES = [
    *(Case(name, "CartPole-v1") for name in ("ppo", "a2c", "dqn")),
    *(Case(name, "Pendulum-v1") for name in _ALL),
    *(Case(name, "Pendulum-v1", normalize={}) for name in _ALL),
    *(Case(name, "Pendulum-v1", {"use_sde": True}) for name in ("ppo", "a2c", "sac", "tqc")),
    *(Case(name, "dict/box", {"critic_net_arch": [24], "activation": "elu"}) for name in _ALL),
    *(Case("ppo", f"{kind}/box") for kind in _PLAIN_KINDS),
    *(Case("ppo", f"box/{kind}") for kind in ("multi_discrete", "multi_binary")),
    *(Case("ppo", f"box/{kind}", {"action_masks": True}) for kind in ("discrete", "multi_binary")),
    Case("ppo", "box/box", {"use_sde": True, "use_expln": True, "full_std": False, "activation": "gelu"}),
    Case("ppo", "matrix/box", normalize={"clip_obs": 1.0, "epsilon": 0.1}),
    Case("ppo", "dict/box", normalize={"norm_obs_keys": ["m"]}),
    Case("ppo", "image/box", normalize={}),
    Case("a2c", "box/box", {"net_arch": []}),
    Case("dqn", "CartPole-v1", normalize={}),
    Case("dqn", "image/discrete", {"activation": "leaky_relu"}),
    Case("sac", "image/box", {"ent_coef": 0.1, "n_critics": 3}),
    Case("sac", "box/box", {"use_sde": True, "clip_mean": 0.0}),
    Case("tqc", "box/box", {"use_sde": True, "clip_mean": 0.5, "n_quantiles": 7}),
    *(Case(name, "shifted/shifted", converts=False) for name in ("ppo", "dqn")),
    Case("ppo", "mixed/multi_shifted", {"action_masks": True}, {}, converts=False),
    Case("td3", "mixed/box", converts=False),
]


def common_params(case: Case) -> dict[str, Any]:
    params = {"net_arch": [32, 16], "learning_rate": 3e-3}
    if case.algorithm in ON_POLICY:
        return params | {"n_steps": 64} | case.params
    return params | {"batch_size": 32, "train_freq": 4, "buffer_size": 1000} | case.params


def difference(case: Case, model: Any, weights: Path, normalizer: VecNormalize | None = None) -> float:
    policy, env, largest = rlboard.load_policy(weights), case.make_env(), 0.0
    observation, _ = env.reset(seed=1)
    for _ in range(STEPS):
        masks = {"action_masks": env.action_masks()} if policy.masked else {}
        seen = normalizer.normalize_obs(observation) if normalizer else observation
        theirs, _ = model.predict(seen, deterministic=True, **masks)
        ours = policy.act(observation, mask=masks.get("action_masks"))
        largest = max(largest, float(np.abs(np.asarray(ours, np.float64) - theirs).max()))
        observation, _, terminated, truncated, _ = env.step(ours)
        if terminated or truncated:
            observation, _ = env.reset()
    return largest


def convert(case: Case, folder: Path) -> float:
    params = common_params(case)
    params.pop("action_masks", None)
    names = ("net_arch", "n_critics", "n_quantiles", "use_expln", "full_std", "clip_mean")
    kwargs = {name: params.pop(name) for name in names if name in params}
    if critic := params.pop("critic_net_arch", None):
        kwargs["net_arch"] = {"pi": kwargs["net_arch"], "vf": critic, "qf": critic}
    if activation := params.pop("activation", None):
        kwargs["activation_fn"] = getattr(torch.nn, ACTIVATION_CLASSES[activation])
    envs = DummyVecEnv([case.make_env])
    normalizer = None if case.normalize is None else VecNormalize(envs, **case.normalize)
    policy = "MultiInputPolicy" if case.env.startswith("dict") else "MlpPolicy"
    model = case.model_class()(policy, normalizer or envs, seed=0, policy_kwargs=kwargs, **params).learn(
        STEPS
    )
    model.save(folder / "model.zip")
    if normalizer:
        normalizer.save(str(folder / "vecnormalize.pkl"))
    env, env_kwargs = case.task()
    weights = folder / "converted.safetensors"
    needed = convert_sb3(folder / "model.zip", weights, env, env_kwargs=env_kwargs).params
    assert needed["net_arch"] == common_params(case)["net_arch"]
    return difference(case, model, weights, normalizer)


def export(case: Case, folder: Path) -> float:
    env, env_kwargs = case.task()
    params = common_params(case) | ({} if case.normalize is None else {"normalize_observations": True})
    spec = {
        "env": env,
        "env_kwargs": env_kwargs,
        "algorithm": case.algorithm,
        "params": params,
        "model": "mlp",
    }
    spec |= {
        "steps": STEPS,
        "preset": False,
        "backend": "torch",
        "evaluation": {"every": 0, "test_episodes": 0},
    }
    weights = train_here(folder / "data", spec) / "checkpoints" / "latest.safetensors"
    export_sb3(weights, folder / "exported.zip")
    load = partial(case.model_class().load, device="cpu")
    largest = difference(case, load(folder / "exported.zip"), weights)
    learned = load(folder / "exported.zip", env=case.make_env()).learn(130)
    (folder / "again").mkdir()
    learned.save(folder / "again" / "model.zip")
    convert_sb3(folder / "again" / "model.zip", folder / "back.safetensors", env, env_kwargs=env_kwargs)
    return max(largest, difference(case, load(folder / "again" / "model.zip"), folder / "back.safetensors"))


def main() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    failures = 0
    for case in CASES:
        line = f"{case.algorithm} {case.env} {case.params or ''}"
        line += "" if case.normalize is None else f" normalized {case.normalize or ''}"
        if sys.argv[1:] and not any(text in line for text in sys.argv[1:]):
            continue
        for direction in (convert, export) if case.converts else (export,):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    found = direction(case, Path(folder))
                except rlboard.RlboardError as error:
                    found = np.inf
                    print(error)
            failures += not found <= GOAL
            print(f"{found:8.1e}  {direction.__name__:8} {line}", flush=True)
    sys.exit(f"{failures} cases differ by more than the goal" if failures else 0)


if __name__ == "__main__":
    main()
