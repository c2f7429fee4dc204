"""The settings that a saved model was trained with, as parameters. They change none of its actions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlboard.errors import InvalidInput
from rlboard.pickle_opcodes import MALFORMED, Call
from rlboard.spec.algorithms import find_algorithm
from rlboard.trainer.algorithms.ddpg import OU_DT, OU_THETA
from rlboard.trainer.sb3_zip.architecture import Architecture
from rlboard.trainer.sb3_zip.layers import DETERMINISTIC
from rlboard.trainer.sb3_zip.pickled_values import array_of
from rlboard.trainer.sb3_zip.saved_model import SavedModel

_SAME_NAMES = (
    *("learning_rate", "gamma", "n_envs", "n_steps", "batch_size", "n_epochs", "gae_lambda", "vf_coef"),
    *("ent_coef", "clip_range", "clip_range_vf", "max_grad_norm", "normalize_advantage", "target_kl"),
    *("buffer_size", "learning_starts", "train_freq", "gradient_steps", "target_update_interval", "tau"),
    *("exploration_fraction", "exploration_initial_eps", "exploration_final_eps", "policy_delay"),
    *("target_policy_noise", "target_noise_clip", "top_quantiles_to_drop_per_net", "target_entropy"),
    *("sde_sample_freq", "use_sde_at_warmup"),
)
_NOISE_TYPES = {"NormalActionNoise": "normal", "OrnsteinUhlenbeckActionNoise": "ornstein-uhlenbeck"}

Settings = dict[str, Any]


def _same_name(model: SavedModel, name: str) -> Settings | None:
    """The setting, also where SB3 has wrapped it in one of its classes. None for a function."""
    if not isinstance(saved := model.attributes[name], dict):
        return {name: saved}
    value = model.pickled(name)
    if value.name == "FloatSchedule":
        value = value.state["value_schedule"]
    match value:
        case Call(name="ConstantSchedule", state={"val": int() | float() as number}):
            return {name: number}
        case (
            Call(
                name="LinearSchedule", state={"start": int() | float() as number, "end": 0, "end_fraction": 1}
            )
            # The Zoo's `lin_`.
            | Call(name="SimpleLinearSchedule", state={"initial_value": int() | float() as number})
        ):
            return {name: number, f"{name}_schedule": "linear"}
        case Call(args=(int(count), Call(args=(str(unit),)))):
            return {name: count, "train_freq_unit": unit}
        case Call(name="scalar") as scalar:
            return {name: array_of(scalar).item()}
    return None


def _noise(model: SavedModel, name: str) -> Settings | None:
    """None unless it is noise that rlboard has: around zero, and the same for every action."""
    if not model.attributes.get(name):
        return {"noise_std": 0.0}
    noise = model.pickled(name)
    if noise.name == "VectorizedActionNoise":
        noise = noise.state["_base_noise"]
    state, std = noise.state, array_of(noise.state["_sigma"])
    is_usual = (state.get("_theta", OU_THETA), state.get("_dt", OU_DT)) == (OU_THETA, OU_DT)
    if noise.name not in _NOISE_TYPES or not is_usual or array_of(state["_mu"]).any() or np.ptp(std):
        return None
    return {"noise_type": _NOISE_TYPES[noise.name], "noise_std": float(std.max())}


def _readers(model: SavedModel, algorithm: str) -> dict[str, Callable[[SavedModel, str], Settings | None]]:
    """For each of the model's attributes that matters, the function that turns it into parameters."""
    saved, fields = model.attributes, find_algorithm(algorithm).params.model_fields
    names = [name for name in _SAME_NAMES if saved.get(name) is not None and name in fields]
    has_noise = algorithm in DETERMINISTIC or saved.get("action_noise")
    return dict.fromkeys(names, _same_name) | ({"action_noise": _noise} if has_noise else {})


def training_settings(model: SavedModel, architecture: Architecture) -> tuple[Settings, list[str]]:
    """The settings that are not rlboard's defaults, and the names of those that could not be carried."""
    params_class = find_algorithm(architecture.algorithm).params
    settings: Settings = {}
    left_out = []
    if "her_replay_buffer" in str(model.attributes.get("replay_buffer_class")):
        left_out.append("replay_buffer_class (set use_her)")
    for name, read in _readers(model, architecture.algorithm).items():
        try:
            found = read(model, name)
            params_class.parse(architecture.params | settings | (found or {}))
        except (InvalidInput, ValueError, *MALFORMED):
            found = None
        if found is None:
            left_out.append(name)
        else:
            fields = params_class.model_fields
            settings |= {key: value for key, value in found.items() if value != fields[key].default}
    return settings, left_out
