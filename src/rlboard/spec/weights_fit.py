"""Whether a run can start from a weights file, judged from the file's metadata and without torch."""

from typing import Any

import msgspec
import safetensors

from rlboard.errors import InvalidInput
from rlboard.spec.algorithms import find_algorithm
from rlboard.spec.env_spec import EnvFacts
from rlboard.spec.models import MODELS
from rlboard.spec.run import RunConfig
from rlboard.spec.spaces import SpaceDescription
from rlboard.spec.unstored import unstored_defaults
from rlboard.spec.validation import quote

AS_IT_BEGAN = "/initial"
"""After a run's id, it names the weights that the run itself started from, which outlast its parent."""

_FIELD = "init_from"
_SAME_NETWORKS = {"a2c": "ppo"}
_ONLY_INITIAL_VALUES = ("eta_init", "lambda_init")
_SHAPING_IF_STORED = (
    "n_critics",
    "n_quantiles",
    "clip_mean",
    "critic_net_arch",
    "use_sde",
    "use_expln",
    "full_std",
)
"""Parameters that shape the networks, and that are stored only where they are not at their defaults."""


class WeightsHeader(msgspec.Struct, frozen=True):
    """The part of a weights file's metadata that decides what its networks are."""

    algorithm: str
    model: str
    step: int
    net_arch: list[int]
    activation: str
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    params: dict[str, Any] = {}
    rescaled: bool = False
    tensors: list[str] = []
    """The names of the file's tensors."""


def names_a_file(init_from: str) -> bool:
    """Whether a value of `init_from` is a path, and not a run's id."""
    return init_from.endswith(".safetensors") or "/" in init_from.removesuffix(AS_IT_BEGAN)


def read_header(content: bytes) -> WeightsHeader:
    """Read the metadata from the bytes of a weights file, after checking that the file is whole."""
    try:
        names = [name for name, _ in safetensors.deserialize(content)]  # type: ignore[no-untyped-call]
        # The library reads metadata only from a path. The file begins with its JSON header's length.
        header = msgspec.json.decode(content[8 : 8 + int.from_bytes(content[:8], "little")])
        text = (header.get("__metadata__") or {}).get("rlboard")
        if text is None:
            raise InvalidInput(_FIELD, "is a safetensors file, but rlboard did not write it")
        return msgspec.structs.replace(msgspec.json.decode(text, type=WeightsHeader), tensors=names)
    except (safetensors.SafetensorError, msgspec.MsgspecError) as error:
        raise InvalidInput(_FIELD, f"is damaged, or is not a safetensors file ({error})") from error


def _layout(space: Any) -> Any:
    """A space of observations without its bounds and number type, which no network depends on."""
    if isinstance(space, list):
        return list(map(_layout, space))
    if not isinstance(space, dict):
        return space
    return {name: _layout(value) for name, value in space.items() if name not in ("low", "high", "dtype")}


def _in_words(space: SpaceDescription) -> str:
    details = ", ".join(f"{name}={quote(value)}" for name, value in space.items() if name != "type")
    return f"{space.get('type')}({details})"[:200]


def _param_misfits(header: WeightsHeader, config: RunConfig) -> list[str]:
    """The parameters that shape the networks, or what goes in and out of them, where the two differ."""
    own = MODELS[config.model].params
    stored = {name: header.params.get(name) for name in (own.model_fields if own else ())}
    stored |= {"net_arch": header.net_arch, "activation": header.activation}
    defaults = unstored_defaults(config.algorithm, config.model)
    theirs, ours = {**defaults, **header.params}, {**defaults, **config.params}
    stored |= {name: theirs.get(name) for name in _SHAPING_IF_STORED}
    if stored["critic_net_arch"] == header.net_arch:
        stored["critic_net_arch"] = None
    misfits = [
        f"params.{name} is {quote(value)} in the weights, and {quote(ours.get(name))} here"
        for name, value in stored.items()
        if value != ours.get(name) and name not in _ONLY_INITIAL_VALUES
    ]
    networks = {name.partition(".")[0] for name in header.tensors}
    flags = {"normalize_observations": "observation_moments" in networks, "rescale_actions": header.rescaled}
    params = find_algorithm(config.algorithm).params_for(config.model).added_later() | config.params
    for name, was_on in flags.items():
        if name in params and bool(params[name]) != was_on:
            misfits.append(f"params.{name} should be {str(was_on).lower()}, as it is in the weights")
    if config.params.get("ent_coef") == "auto" and "temperature" not in networks:
        misfits.append("params.ent_coef should be a number, since the weights have no learned one")
    return misfits


def space_misfits(header: WeightsHeader, facts: EnvFacts) -> list[str]:
    """The ways in which an environment's spaces are not those that the weights were made for."""
    return [
        f"their {kind} are {_in_words(stored_space)}, and here {_in_words(space)}"
        for kind, stored_space, space in (
            ("observations", _layout(header.observation_space), _layout(facts.observation_space)),
            ("actions", header.action_space, facts.action_space),
        )
        if stored_space != space
    ]


def check_fit(header: WeightsHeader, config: RunConfig, facts: EnvFacts) -> None:
    """Refuse weights whose networks or spaces are not those of the run, and say every way they differ."""
    theirs, ours = (_SAME_NETWORKS.get(name, name) for name in (header.algorithm, config.algorithm))
    if theirs != ours or header.model != config.model:
        stored = f"{quote(header.algorithm)} with {quote(header.model)}"
        misfits = [f"they are of {stored}, and this run is {config.algorithm} with {config.model}"]
    else:
        misfits = _param_misfits(header, config)
    if misfits := misfits + space_misfits(header, facts):
        raise InvalidInput(_FIELD, f"the weights do not fit this run: {'; '.join(misfits)}")
