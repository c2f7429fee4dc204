"""An entry's `policy` and `policy_kwargs`, as a spec's model and the parameters of its networks."""

from typing import Any

from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.sb3_models import ACTIVATION_CLASSES
from rlboard.spec.validation import quote, unknown
from rlboard.zoo.defaults import SB3_ALGORITHMS
from rlboard.zoo.draft import Draft
from rlboard.zoo.expressions import class_name
from rlboard.zoo.reading import Entry

_ACTIVATIONS = {theirs: ours for ours, theirs in ACTIVATION_CLASSES.items()}
_VECTOR_POLICIES = ("MlpPolicy", "MultiInputPolicy", "MlpLstmPolicy", "MultiInputLstmPolicy")
_NATURE_CNN = {"channels": [32, 64, 64], "features_dim": 512}
_OF_ANY_POLICY = (
    "features_extractor_class",
    "features_extractor_kwargs",
    "share_features_extractor",
    "normalize_images",
    "optimizer_class",
    "optimizer_kwargs",
)


def take_policy(entry: Entry, algorithm: str, draft: Draft) -> None:
    """Move `policy` and `policy_kwargs` out of the entry and into the draft."""
    defaults = SB3_ALGORITHMS[algorithm].policy_kwargs
    _take_model(draft, algorithm, entry.pop("policy", "MlpPolicy"))
    given = draft.as_mapping("policy_kwargs", entry.pop("policy_kwargs", None))
    ours = find_algorithm(draft.fields["algorithm"]).params_for(draft.fields["model"]).model_fields

    # After convolutions SB3 adds no layers, or two of 256 units where it has Q-networks as critics.
    usual_layers = defaults["net_arch"]
    if draft.has_convolutions:
        usual_layers = [256, 256] if "n_critics" in defaults else []
    if (layers := given.pop("net_arch", None)) is not None:
        _take_layers(draft, layers, critic_key="qf" if "n_critics" in defaults else "vf")
    if "net_arch" not in draft.params:
        draft.params["net_arch"] = list(usual_layers)

    if "activation_fn" in given:
        _take_activation(draft, given.pop("activation_fn"))
    if (usual := _ACTIVATIONS[defaults["activation_fn"]]) != ours["activation"].default:
        draft.params.setdefault("activation", usual)

    if algorithm == "ppo_lstm":
        _take_lstm(draft, given, entry.get("n_steps", SB3_ALGORITHMS[algorithm].arguments["n_steps"]))
    _take_optimizer(draft, given, entry)
    _take_extractor(draft, given)
    for key, value in given.items():
        if key in defaults:
            draft.set_param(key, value, f"policy_kwargs.{key}")
        else:
            cause = unknown("argument", key, [*defaults, *_OF_ANY_POLICY]).partition(" (choose")[0]
            draft.cannot_honour(f"policy_kwargs.{key}", cause)


def _take_model(draft: Draft, algorithm: str, policy: Any) -> None:
    is_recurrent = algorithm == "ppo_lstm"
    draft.fields["model"] = "lstm" if is_recurrent else "mlp"
    if policy == "CnnPolicy" and not is_recurrent:
        draft.fields["model"] = "cnn"
        for name, value in _NATURE_CNN.items():
            draft.set_param(name, value, "policy")
        cause = "the model cnn takes CnnPolicy's place, with its channels and features"
        differences = "its kernels follow the image's size, and no two networks share their convolutions"
        draft.cannot_honour("policy", f"{cause}, but {differences}")
    elif policy not in _VECTOR_POLICIES:
        cause = f"rlboard has no {quote(policy)}, so the spec has the model {draft.fields['model']}"
        draft.cannot_honour("policy", cause)


def _take_layers(draft: Draft, layers: Any, critic_key: str) -> None:
    """`net_arch` is a list for all networks, or a dict of the actor's and the critic's."""
    setting = "policy_kwargs.net_arch"
    shared: list[Any] = []
    if isinstance(layers, list) and layers and isinstance(layers[-1], dict):
        # Before SB3 1.8 the dict stood in a list, after any layers that the networks shared.
        *shared, layers = layers
    if not isinstance(layers, dict):
        draft.set_param("net_arch", layers, setting)
        return
    for key in [key for key in layers if key not in ("pi", critic_key)]:
        draft.cannot_honour(f"{setting}.{key}", f"should be pi or {critic_key} for this algorithm")
    actor, critic = layers.get("pi", []), layers.get(critic_key, [])
    if shared and isinstance(actor, list) and isinstance(critic, list):
        draft.cannot_honour(setting, "the actor and the critic share no layers here, so each has a copy")
        actor, critic = shared + actor, shared + critic
    draft.set_param("net_arch", actor, setting)
    if critic != actor:
        draft.set_param("critic_net_arch", critic, f"{setting}.{critic_key}")


def _take_activation(draft: Draft, function: Any) -> None:
    setting = "policy_kwargs.activation_fn"
    if (name := class_name(function)) in _ACTIVATIONS:
        draft.set_param("activation", _ACTIVATIONS[name], setting)
    else:
        known = ", ".join(f"nn.{name}" for name in _ACTIVATIONS)
        draft.cannot_honour(setting, f"should be one of {known}; got {quote(function)}")


def _take_lstm(draft: Draft, given: dict[str, Any], n_steps: Any) -> None:
    defaults = SB3_ALGORITHMS["ppo_lstm"].policy_kwargs
    for key, name in (("lstm_hidden_size", "hidden_dim"), ("n_lstm_layers", "num_layers")):
        draft.set_param(name, given.pop(key, defaults[key]), f"policy_kwargs.{key}")
    # SB3 cuts sequences only where an episode, a rollout or a batch ends.
    draft.set_param("sequence_length", n_steps, "n_steps")
    has_own, is_shared = given.pop("enable_critic_lstm", True), given.pop("shared_lstm", False)
    theirs = "has its own" if has_own else "reads it without training it" if is_shared else "has none"
    cause = f"the critic reads and trains the actor's LSTM here, and in the entry it {theirs}"
    draft.cannot_honour("policy_kwargs.enable_critic_lstm", cause)


def _take_optimizer(draft: Draft, given: dict[str, Any], entry: Entry) -> None:
    """The optimiser is fixed, so these are honoured only where they name the one that is used anyway."""
    algorithm = draft.fields["algorithm"]
    optimizer, kwargs = given.pop("optimizer_class", None), given.pop("optimizer_kwargs", None)
    if algorithm == "a2c" and class_name(optimizer) in ("Adam", "RMSprop"):
        entry["use_rms_prop"] = class_name(optimizer) == "RMSprop"
    settings: dict[str, Any]
    if algorithm == "a2c" and entry.get("use_rms_prop", True):
        if optimizer is None and kwargs is not None:
            cause = "is left out, since SB3's A2C ignores it without optimizer_class"
            draft.note("policy_kwargs.optimizer_kwargs", cause)
            return
        name, settings = "RMSprop", {"alpha": 0.99, "eps": 1e-5, "weight_decay": 0}
    else:
        eps = 1e-5 if algorithm in ("ppo", "a2c") else 1e-8
        name, settings = "Adam", {"betas": [0.9, 0.999], "eps": eps, "weight_decay": 0}
    if optimizer is not None and class_name(optimizer) != name:
        draft.cannot_honour("policy_kwargs.optimizer_class", f"is always {name} here, got {quote(optimizer)}")
    asked = draft.as_mapping("policy_kwargs.optimizer_kwargs", kwargs)
    if kwargs is not None or class_name(optimizer) == "RMSprop":
        # Torch's own eps then applies, in place of the one that SB3 would have chosen.
        asked = {"eps": 1e-8} | asked
    for key, value in asked.items():
        if key not in settings or value != settings[key]:
            cause = f"is always {settings[key]} here" if key in settings else "cannot be set"
            draft.cannot_honour(f"policy_kwargs.optimizer_kwargs.{key}", f"{cause}, got {quote(value)}")


def _take_extractor(draft: Draft, given: dict[str, Any]) -> None:
    extractor = given.pop("features_extractor_class", None)
    if extractor is not None and class_name(extractor) not in ("FlattenExtractor", "NatureCNN"):
        cause = f"{quote(extractor)} is code, which is never run"
        draft.cannot_honour("policy_kwargs.features_extractor_class", cause)
    setting = "policy_kwargs.features_extractor_kwargs"
    for key, value in draft.as_mapping(setting, given.pop("features_extractor_kwargs", None)).items():
        if key == "features_dim" and draft.has_convolutions:
            draft.set_param(key, value, f"{setting}.{key}")
        else:
            draft.cannot_honour(f"{setting}.{key}", f"cannot be set for the model {draft.fields['model']}")
    for key in ("share_features_extractor", "normalize_images"):
        if key not in given:
            continue
        value = given.pop(key)
        if not draft.has_convolutions:
            draft.note(f"policy_kwargs.{key}", "is left out, since it matters only for images")
        elif value != (always := key == "normalize_images"):
            draft.cannot_honour(f"policy_kwargs.{key}", f"is always {always} here, got {quote(value)}")
