"""A weights file's parameters, as the arguments of Stable-Baselines3's class."""

import inspect
from typing import Any

import numpy as np
from stable_baselines3.common import noise, utils
from torch import nn

from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.sb3_models import ACTIVATION_CLASSES
from rlboard.spec.spaces import flat_size
from rlboard.trainer.checkpoints.weights import Metadata
from rlboard.trainer.sb3_zip.inputs import has_start
from rlboard.trainer.sb3_zip.layers import DETERMINISTIC, ON_POLICY

_IN_THE_NETWORKS = ("net_arch", "critic_net_arch", "activation", "rescale_actions", "normalize_observations")
_POLICY_KWARGS = ("n_critics", "n_quantiles", "ortho_init")
_SDE_POLICY_KWARGS = ("log_std_init", "clip_mean")


def _take_schedules(params: dict[str, Any], arguments: dict[str, Any]) -> None:
    # SB3 has had this class since 2.7. Before that, a schedule could be saved only as bytecode.
    if not hasattr(utils, "LinearSchedule"):
        return
    for name, value in arguments.items():
        if params.pop(f"{name}_schedule", None) == "linear":
            arguments[name] = utils.LinearSchedule(value, 0.0, 1.0)


def _take_replay_settings(params: dict[str, Any], arguments: dict[str, Any], metadata: Metadata) -> None:
    steps_per_round = arguments["train_freq"] * params["n_envs"]
    if params.pop("train_freq_unit", None) == "episode":
        arguments["train_freq"] = (arguments["train_freq"], "episode")
    if utd := params.pop("utd", None):
        arguments["gradient_steps"] = max(1, round(utd * steps_per_round))
    if updates := params.pop("target_sync_updates", None):
        per_round = steps_per_round if arguments["gradient_steps"] < 0 else arguments["gradient_steps"]
        arguments.setdefault("target_update_interval", max(1, round(updates * steps_per_round / per_round)))
    if metadata.algorithm in DETERMINISTIC:
        size = flat_size(metadata.action_space) or 0
        is_normal = params.pop("noise_type") == "normal"
        kind = noise.NormalActionNoise if is_normal else noise.OrnsteinUhlenbeckActionNoise
        arguments["action_noise"] = kind(np.zeros(size), np.full(size, params.pop("noise_std")))


def _take_policy_kwargs(params: dict[str, Any], metadata: Metadata, use_sde: bool) -> dict[str, Any]:
    net_arch: Any = metadata.net_arch
    if params.get("critic_net_arch") is not None:
        net_arch = {
            "pi": net_arch,
            "vf" if metadata.algorithm in ON_POLICY else "qf": params["critic_net_arch"],
        }
    kwargs = {"net_arch": net_arch, "activation_fn": getattr(nn, ACTIVATION_CLASSES[metadata.activation])}
    names = [*_POLICY_KWARGS, *(_SDE_POLICY_KWARGS if use_sde else ())]
    if use_sde and not metadata.rescaled:
        # Rescaling gives each action deviations of its own, which may be too large for `expln` to express.
        names += ["use_expln", "full_std"]
    for name in names:
        if params.get(name) is not None:
            kwargs[name] = params.pop(name)
    # The weights hold whatever became of `log_std_init` and `ent_coef_init`.
    for name in (*_IN_THE_NETWORKS, "action_masks", "log_std_init", "ent_coef_init"):
        params.pop(name, None)
    return kwargs


def constructor_arguments(
    metadata: Metadata, model_class: type, env: Any
) -> tuple[dict[str, Any], list[str]]:
    """The keyword arguments, and the names of the changed parameters that SB3 has no place for."""
    params_class = find_algorithm(metadata.algorithm).params
    parsed = params_class.parse(metadata.network_params(), within="params")
    params = {name: getattr(parsed, name) for name in params_class.model_fields}
    accepted = set(inspect.signature(model_class).parameters)
    # Its n-step buffer takes neither a Dict nor our shifted actions.
    needs_other_buffer = metadata.observation_space["type"] == "dict" or has_start(env.action_space)
    if metadata.algorithm not in ON_POLICY and needs_other_buffer:
        accepted.discard("n_steps")
    arguments = {name: params.pop(name) for name in sorted(accepted) if params.get(name) is not None}
    _take_schedules(params, arguments)
    if metadata.algorithm not in ON_POLICY:
        _take_replay_settings(params, arguments, metadata)
    arguments["policy_kwargs"] = _take_policy_kwargs(params, metadata, arguments.get("use_sde", False))
    defaults = params_class.model_fields
    return arguments, [name for name, value in params.items() if value not in (None, defaults[name].default)]
