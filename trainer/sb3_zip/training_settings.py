"""The settings that a saved model was trained with, as parameters. They change none of its actions."""

from typing import Any

from rlboard.errors import InvalidInput
from rlboard.pickle_opcodes import MALFORMED, Call
from rlboard.spec.algorithms import find_algorithm
from rlboard.trainer.sb3_zip.architecture import Architecture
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
    except (ValueError, *MALFORMED):
        pass
    return None


def training_settings(model: SavedModel, architecture: Architecture) -> tuple[dict[str, Any], list[str]]:
    """The settings that are not rlboard's defaults, and the names of those that could not be carried."""
    params_class = find_algorithm(architecture.algorithm).params
    settings: dict[str, Any] = {}
    left_out = [name for name in ("action_noise",) if model.attributes.get(name)]
    if "her_replay_buffer" in str(model.attributes.get("replay_buffer_class")):
        left_out.append("replay_buffer_class")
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
