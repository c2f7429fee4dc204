"""The settings that a saved model was trained with, as parameters. They change none of its actions."""

from typing import Any

from rlboard.errors import InvalidInput
from rlboard.pickle_opcodes import MALFORMED, Call
from rlboard.spec.algorithms import find_algorithm
from rlboard.trainer.sb3_zip.architecture import Architecture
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


def _plain_value(model: SavedModel, name: str) -> Any:
    """A number that SB3 has wrapped in one of its classes, or None for a function or anything else."""
    try:
        match model.pickled(name):
            case Call(state={"value_schedule": Call(state={"val": int() | float() as number})}):
                return number
            case Call(args=(int(count), Call(args=("step",)))):
                return count
            case Call(args=(int(count), Call(args=("episode",)))):
                return [count, "episode"]
            case Call() as scalar if scalar.name == "scalar":
                return array_of(scalar).item()
    except (ValueError, *MALFORMED):
        pass
    return None


def _never_carried(model: SavedModel, algorithm: str) -> list[str]:
    attributes, optimizer = model.attributes, model.policy_kwargs.get("optimizer_class")
    is_usual = optimizer is None or (algorithm == "a2c" and str(optimizer).endswith(".RMSprop'>"))
    found = {
        "action_noise": attributes.get("action_noise"),
        "replay_buffer_class": "her_replay_buffer" in str(attributes.get("replay_buffer_class")),
        "optimizer_class": not is_usual,
        "optimizer_kwargs": algorithm != "a2c" and model.policy_kwargs.get("optimizer_kwargs"),
        "target_update_interval": algorithm != "dqn" and attributes.get("target_update_interval", 1) != 1,
    }
    return [name for name, is_set in found.items() if is_set]


def training_settings(model: SavedModel, architecture: Architecture) -> tuple[dict[str, Any], list[str]]:
    """The settings that are not rlboard's defaults, and the names of those that could not be carried."""
    params_class = find_algorithm(architecture.algorithm).params
    settings: dict[str, Any] = {}
    left_out = _never_carried(model, architecture.algorithm)
    if architecture.algorithm == "a2c" and "optimizer_class" not in model.policy_kwargs:
        # A2C writes its RMSprop there, unless it was told not to use it.
        settings["use_rms_prop"] = False
    for name in _SAME_NAMES:
        saved = model.attributes.get(name)
        if saved is None or name not in params_class.model_fields:
            continue
        value = _plain_value(model, name) if isinstance(saved, dict) else saved
        if value is None:
            left_out.append(name)
        elif value != params_class.model_fields[name].default:
            try:
                params_class.parse(architecture.params | settings | {name: value})
                settings[name] = value
            except InvalidInput:
                left_out.append(name)
    return settings, left_out
