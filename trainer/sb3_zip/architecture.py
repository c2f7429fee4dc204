"""A saved model's algorithm and parameters, worked out from its JSON and the shapes of its tensors."""

import re
from dataclasses import dataclass, replace
from typing import Any

from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.sb3_models import ACTIVATION_CLASSES
from rlboard.spec.validation import quote
from rlboard.trainer.sb3_zip.layers import CLIP_MEAN, ON_POLICY, Network, networks_of
from rlboard.trainer.sb3_zip.saved_model import EXPORT_MARK, SavedModel

EMBEDDED_MODULE = "rlboard_export"
"""The module of the classes that `export` puts inside a zip."""

_MASKABLE = "sb3_contrib.common.maskable.policies"
_FAMILIES = {
    "stable_baselines3.common.policies": "ppo",
    _MASKABLE: "ppo",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    "sb3_contrib.tqc.policies": "tqc",
}
_TAKES = (
    "convert takes the MlpPolicy and MultiInputPolicy of PPO, MaskablePPO, A2C, DQN, SAC, TD3, DDPG and TQC"
)
_PLAIN_EXTRACTORS = (
    "stable_baselines3.common.torch_layers.FlattenExtractor",
    "stable_baselines3.common.torch_layers.CombinedExtractor",
    f"{EMBEDDED_MODULE}.StandardizedInputs",
)
_KNOWN_POLICY_KWARGS = {
    *("net_arch", "activation_fn", "ortho_init", "use_sde", "log_std_init", "full_std", "use_expln"),
    *("squash_output", "clip_mean", "n_critics", "n_quantiles", "normalize_images", "device"),
    *("features_extractor_class", "features_extractor_kwargs", "share_features_extractor"),
    *("optimizer_class", "optimizer_kwargs"),
}
_DEFAULT_CRITICS = {"ddpg": 1}


@dataclass(frozen=True)
class Architecture:
    """What a saved model is, in the words of a spec."""

    algorithm: str
    params: dict[str, Any]
    """The parameters that shape the networks, or what goes in and out of them."""
    networks: list[Network]


def _class_name(text: Any) -> str:
    found = re.fullmatch(r"<class '(.*)'>", str(text))
    return found[1] if found else str(text)


def _policy_module(model: SavedModel) -> str:
    saved = model.attributes["policy_class"]
    module = saved.get("__module__")
    if module == EMBEDDED_MODULE:
        module = model.attributes.get(EXPORT_MARK)
    if module not in _FAMILIES:
        raise model.refusal(f"has a policy class from {quote(module)}; {_TAKES}")
    if "Cnn" in str(saved.get("__init__")) or any(".cnn." in name for name in model.policy):
        raise model.refusal(f"has a CNN, as CnnPolicy and images in a Dict do; {_TAKES}")
    return str(module)


def _algorithm(model: SavedModel, family: str, n_critics: int) -> str:
    """Algorithms that share a policy class are told apart by their attributes."""
    attributes = model.attributes
    if "cg_max_steps" in attributes:
        raise model.refusal(f"is a model of TRPO; {_TAKES}")
    if family == "ppo":
        return "ppo" if "clip_range" in attributes else "a2c"
    is_plain = attributes.get("policy_delay") == 1 and attributes.get("target_noise_clip") == 0
    return "ddpg" if family == "td3" and is_plain and n_critics == 1 else family


def _check_policy_kwargs(model: SavedModel) -> None:
    kwargs = model.policy_kwargs
    extractor = _class_name(kwargs.get("features_extractor_class", _PLAIN_EXTRACTORS[0]))
    if extractor not in _PLAIN_EXTRACTORS:
        cause = f"has the custom features extractor {quote(extractor.rpartition('.')[2])}"
        raise model.refusal(f"{cause}, which cannot be converted")
    if unknown := [name for name in kwargs.keys() - _KNOWN_POLICY_KWARGS if kwargs[name] is not None]:
        raise model.refusal(f"has {quote(min(unknown))} in its policy_kwargs, which cannot be converted")


def _activation(model: SavedModel, algorithm: str) -> str:
    saved = model.policy_kwargs.get("activation_fn")
    if saved is None:
        return "tanh" if algorithm in ON_POLICY else "relu"
    for activation, name in ACTIVATION_CLASSES.items():
        if _class_name(saved) == f"torch.nn.modules.activation.{name}":
            return activation
    shown = _class_name(saved).removeprefix("torch.nn.modules.activation.")
    known = ", ".join(ACTIVATION_CLASSES.values())
    raise model.refusal(f"has the activation_fn {quote(shown)}; those that can be converted are {known}")


def _sde_params(model: SavedModel, algorithm: str) -> dict[str, Any]:
    kwargs = model.policy_kwargs
    if not (model.attributes.get("use_sde") or kwargs.get("use_sde")):
        return {}
    params: dict[str, Any] = {"use_sde": True}
    if kwargs.get("squash_output"):
        raise model.refusal(f"has squash_output=True, which rlboard's {algorithm} lacks")
    if kwargs.get("use_expln"):
        params["use_expln"] = True
    if not kwargs.get("full_std", True) and "full_std" in find_algorithm(algorithm).params.model_fields:
        params["full_std"] = False
    if algorithm not in ON_POLICY:
        params["clip_mean"] = max(0.0, kwargs.get("clip_mean", CLIP_MEAN))
    return params


def without_shared_layers(model: SavedModel) -> SavedModel:
    """Before SB3 1.8, an actor and a critic could share their first layers. This gives each a copy."""
    shared = "mlp_extractor.shared_net"
    shift = sum(name.startswith(shared) for name in model.policy)
    policy = {}
    for name, tensor in model.policy.items():
        found = re.fullmatch(r"(mlp_extractor\.\w+)\.(\d+)\.(weight|bias)", name)
        if not found:
            policy[name] = tensor
        elif found[1] == shared:
            for side in ("policy_net", "value_net"):
                policy[f"mlp_extractor.{side}.{found[2]}.{found[3]}"] = tensor
        else:
            # A shared layer has two tensors, and takes two places: its own and its activation's.
            policy[f"{found[1]}.{int(found[2]) + shift}.{found[3]}"] = tensor
    return replace(model, policy=policy)


def architecture_of(model: SavedModel) -> Architecture:
    """Raises `InvalidInput`, with the cause, for a model that rlboard's networks cannot represent."""
    module = _policy_module(model)
    _check_policy_kwargs(model)
    n_critics = sum(bool(re.fullmatch(r"critic\.qf\d+\.0\.weight", name)) for name in model.policy)
    algorithm = _algorithm(model, _FAMILIES[module], n_critics)
    params = _sde_params(model, algorithm)
    networks = networks_of(algorithm, n_critics, params)
    widths, critic_widths = (network.their_widths(model.policy) for network in (networks[0], networks[-1]))
    if params.get("use_sde") and not widths:
        raise model.refusal("uses gSDE with no hidden layer, which cannot be converted")
    params |= {"net_arch": widths, "activation": _activation(model, algorithm)}
    if critic_widths != widths:
        params["critic_net_arch"] = critic_widths
    if n_critics and n_critics != _DEFAULT_CRITICS.get(algorithm, 2):
        params["n_critics"] = n_critics
    if algorithm == "tqc":
        params["n_quantiles"] = len(model.policy[f"critic.qf0.{2 * len(critic_widths)}.weight"])
    if algorithm in ("sac", "tqc") and "log_ent_coef" not in model.variables:
        params["ent_coef"] = model.attributes["ent_coef"]
    params["action_masks"] = module == _MASKABLE
    return Architecture(algorithm, params, networks)
