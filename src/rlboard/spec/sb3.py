"""What the reader of Stable-Baselines3's files and the callback for it both know."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

SB3_SETTINGS = (
    *("learning_rate", "gamma", "batch_size", "n_envs", "n_steps", "n_epochs", "gae_lambda", "ent_coef"),
    *("vf_coef", "max_grad_norm", "buffer_size", "learning_starts", "gradient_steps", "tau", "policy_kwargs"),
    *("target_update_interval", "exploration_fraction", "exploration_final_eps", "use_sde"),
)
"""Attributes of a model, and keys in its saved file, that are always among a run's parameters."""

SB3_DEFAULTS: dict[str, Any] = {
    "clip_range": 0.2,
    "clip_range_vf": None,
    "target_kl": None,
    "normalize_advantage": True,
    "sde_sample_freq": -1,
    "use_sde_at_warmup": False,
    "train_freq": "1 step",
    "action_noise": None,
    "exploration_initial_eps": 1.0,
    "target_entropy": "auto",
    "policy_delay": 2,
    "target_policy_noise": 0.2,
    "target_noise_clip": 0.5,
    "policy_class": None,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": {},
    # SB3-Contrib's TQC, TRPO and ARS.
    "top_quantiles_to_drop_per_net": 2,
    "cg_max_steps": 15,
    "cg_damping": 0.1,
    "line_search_shrinking_factor": 0.8,
    "line_search_max_iter": 10,
    "n_critic_updates": 10,
    "sub_sampling_factor": 1,
    "n_delta": 8,
    "n_top": 8,
    "delta_std": 0.05,
    "zero_policy": True,
    "alive_bonus_offset": 0,
}
"""Attributes that are parameters only where they have another value, which keeps other runs' group ids."""

SB3_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
"""Those that may be functions of the progress that remains."""

_ALGORITHMS_DEFAULTS: dict[str | None, dict[str, Any]] = {
    "a2c": {"normalize_advantage": False},
    "dqn": {"train_freq": "4 step"},
    "qrdqn": {"train_freq": "4 step"},
    "ddpg": {"policy_delay": 1, "target_policy_noise": 0.1, "target_noise_clip": 0.0},
}
_USUAL_BUFFER = re.compile(r"(Maskable|Recurrent)?(Dict|NStep)?(Replay|Rollout)Buffer")
_USUAL_POLICY = re.compile(
    r"(Maskable|Recurrent)?(MultiInput)?(ActorCritic|DQN|QRDQN|SAC|TD3|TQC|CrossQ|ARS)?(Cnn)?Policy"
)

NORMALIZE_DEFAULTS: dict[str, Any] = {
    "norm_obs": True,
    "norm_reward": True,
    "clip_obs": 10.0,
    "clip_reward": 10.0,
    "gamma": 0.99,
    "epsilon": 1e-8,
    "norm_obs_keys": None,
}
"""The arguments of `VecNormalize`."""


def changed_settings(
    settings: Mapping[str, Any],
    algorithm: str | None,
    observation_shape: Sequence[int] | None,
    action_shape: Sequence[int] | None,
) -> dict[str, Any]:
    """Those in `SB3_DEFAULTS` that are not what the algorithm would have chosen for these spaces."""
    defaults = SB3_DEFAULTS | _ALGORITHMS_DEFAULTS.get(algorithm, {})
    defaults["target_entropy"] = -math.prod(action_shape or ())
    found = {key: value for key, value in settings.items() if key in defaults}
    for key in ("replay_buffer_class", "rollout_buffer_class"):
        if _USUAL_BUFFER.fullmatch(str(found.get(key))):
            defaults[key] = found[key]
    if found.get("replay_buffer_class") == "NStepReplayBuffer":
        defaults["replay_buffer_kwargs"] = {key: settings.get(key) for key in ("n_steps", "gamma")}
    policy, has_images = str(found.get("policy_class")), len(observation_shape or ()) == 3
    if _USUAL_POLICY.fullmatch(policy) and ("Cnn" in policy) == has_images:
        defaults["policy_class"] = policy
    return {key: value for key, value in found.items() if value != defaults[key]}


def noise_settings(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """An action noise's class and arguments, without the state that changes as it is drawn."""
    arguments = {key.lstrip("_"): value for key, value in attributes.items()}
    return {"class": name} | {key: arguments[key] for key in arguments if key not in ("noise_prev", "dtype")}


def normalize_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of a run in a `VecNormalize`, under the names that the RL Baselines3 Zoo gives them."""
    changed = {
        key: arguments[key]
        for key, default in NORMALIZE_DEFAULTS.items()
        if arguments.get(key, default) != default
    }
    return {"normalize": True, "normalize_kwargs": changed} if changed else {"normalize": True}
