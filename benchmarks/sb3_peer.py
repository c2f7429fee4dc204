"""Stable-Baselines3 with a run's parameters. Its best weights are chosen and tested as rlboard's are."""

import copy
import importlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

import rlboard
from rlboard.rundir.checkpoints import FINALISTS
from rlboard.spec.run import RunConfig
from rlboard.trainer.evaluation import Evaluator
from rlboard.trainer.seeding import Stream


def name_of(algorithm: str) -> str:
    return f"sb3-{algorithm}"


def build(config: RunConfig, library: str = "stable_baselines3") -> Any:
    """A parameter that has no counterpart there raises an error, so that none is dropped in silence."""
    params = {name: value for name, value in config.params.items() if value is not None}
    kwargs = {"disable_env_checker": True, **config.env_kwargs}
    env = make_vec_env(lambda: gymnasium.make(config.env, **kwargs), params.pop("n_envs"), config.seed)
    normalise = params.pop("normalize_observations", False), params.pop("normalize_rewards", False)
    if any(normalise):
        env = VecNormalize(env, norm_obs=normalise[0], norm_reward=normalise[1], gamma=params["gamma"])
    for name in ("learning_rate", "clip_range"):
        if params.pop(f"{name}_schedule", None) == "linear":
            params[name] = lambda remaining, first=params[name]: remaining * first
    activation: Any = params.pop("activation")
    if library == "sbx":
        activation = getattr(importlib.import_module("jax.nn"), activation)
    else:
        activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[activation]
    policy = {"net_arch": params.pop("net_arch"), "activation_fn": activation}
    policy |= {name: params.pop(name) for name in ("log_std_init", "n_critics") if name in params}
    if config.algorithm in ("ddpg", "td3", "sac", "tqc"):
        assert params.pop("max_grad_norm") == 1e9
    if "noise_std" in params:
        assert (params.pop("noise_type"), params.pop("noise_std_schedule")) == ("normal", "constant")
        zeros = np.zeros(env.action_space.shape)
        params["action_noise"] = NormalActionNoise(zeros, zeros + params.pop("noise_std"))
    if config.algorithm == "dqn":
        assert not params.pop("double_q")
        rounds = params.pop("target_sync_updates") // params["gradient_steps"]
        params["target_update_interval"] = rounds * params["train_freq"]
        if library == "sbx":
            # It cannot clip, which only saves it time.
            del params["max_grad_norm"]
    if config.algorithm == "tqc":
        policy["n_quantiles"] = params.pop("n_quantiles")
        library = library.replace("stable_baselines3", "sb3_contrib")
    kind = getattr(importlib.import_module(library), config.algorithm.upper())
    return kind("MlpPolicy", env, policy_kwargs=policy, seed=config.seed, device="cpu", **params)


class Snapshot:
    def __init__(self, model: Any) -> None:
        self._policy = copy.deepcopy(model.policy.state_dict())
        self._model = model
        self._normaliser = copy.copy(model.get_vec_normalize_env())
        if self._normaliser:
            self._normaliser.obs_rms = self._normaliser.obs_rms.copy()

    def restore(self) -> "Snapshot":
        self._model.policy.load_state_dict(self._policy)
        return self

    def reset(self) -> None:
        pass

    def act(self, observation: Any, player: Any = None) -> Any:
        seen = self._normaliser.normalize_obs(observation) if self._normaliser else observation
        return self._model.predict(seen, deterministic=True)[0]


class Every(BaseCallback):
    def __init__(self, steps: int, call: Callable[[], None]) -> None:
        super().__init__()
        self._steps, self._call, self._done = steps, call, 0

    def _on_step(self) -> bool:
        if self.num_timesteps // self._steps > self._done:
            self._done += 1
            self._call()
        return True


def train(config: RunConfig, data: Path) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model, evaluation = build(config), config.evaluation
    about = config.model_dump(include={"env", "model", "seed", "steps", "params"})
    scored: list[tuple[float, int, Snapshot]] = []
    with (
        rlboard.start_run(algorithm=name_of(config.algorithm), data=data, **about) as run,
        closing(Evaluator(config, lambda: None)) as evaluator,
    ):

        def evaluate() -> None:
            snapshot = Snapshot(model)
            score = evaluator.play(snapshot, Stream.EVALUATION, evaluation.episodes).so_far
            scored.append((score, model.num_timesteps, snapshot))
            run.log(model.num_timesteps, {"eval_return": score})

        def validate(each: tuple[float, int, Snapshot]) -> tuple[float, int]:
            episodes = evaluation.validation_episodes
            return evaluator.play(each[2].restore(), Stream.VALIDATION, episodes).so_far, each[1]

        model.learn(config.steps, callback=Every(evaluation.every, evaluate))
        best = max(sorted(scored, key=lambda each: each[:2])[-FINALISTS:], key=validate)[2].restore()
        score = evaluator.play(best, Stream.TEST, evaluation.test_episodes).so_far
        run.log(model.num_timesteps, {"test_return": score})
