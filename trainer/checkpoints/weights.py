"""The weights file: safetensors, with all that is needed to rebuild the policy in its metadata."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rlboard.errors import InvalidInput, NotFound
from rlboard.rundir.logged_weights import how_to_load
from rlboard.spec.models import MODELS
from rlboard.spec.params import Activation, SacParams
from rlboard.spec.validation import quote
from rlboard.trainer.envs.normalize import RunningMoments

FORMAT_VERSION = 6
"""The newest version that can be read."""
SDE_FORMAT_VERSION = 6
"""For weights with gSDE, or with an activation other than relu and tanh."""
WRAPPED_FORMAT_VERSION = 5
"""For weights that were trained with `wrappers`, which earlier releases would leave out."""
MASKED_FORMAT_VERSION = 4
"""For weights that are `masked`, or whose actions are `MultiDiscrete` or `MultiBinary`."""
RESCALED_FORMAT_VERSION = 3
UNSCALED_FORMAT_VERSION = 2
"""Weights whose actions are not `rescaled` keep this version, which earlier releases play correctly."""
# One key, because safetensors writes several in a random order, and equal weights should be equal bytes.
_METADATA_KEY = "rlboard"
_MOMENTS = "observation_moments"


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    """What a weights file says of itself: where it came from, and how to rebuild and play its policy."""

    format_version: int = UNSCALED_FORMAT_VERSION
    env: str
    env_kwargs: dict[str, Any]
    algorithm: str
    seed: int
    step: int
    model: str
    net_arch: list[int]
    activation: Activation
    acting_network: str
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    params: dict[str, Any] = {}
    outputs: int | None = None
    """The number of the acting network's outputs. If the actions need fewer, the first ones are used."""
    squashed: bool = False
    """Whether the action is the tanh of the outputs, stretched to its bounds."""
    rescaled: bool = False
    """Whether outputs of -1 to 1 span the bounds of the actions."""
    masked: bool = False
    """Whether it was trained with action masks, and so needs one to act."""

    wrappers: list[dict[str, Any]] = []
    """The `name` and `kwargs` of each wrapper around the environment."""
    opponent: str | msgspec.UnsetType = msgspec.UNSET
    """The `module:function` against which a turn-based game was scored, if it was not random play."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"unknown model {quote(self.model)}")

    @property
    def mean_limit(self) -> float:
        """The size to which outputs are clipped before they are squashed: `clip_mean`, with gSDE."""
        if not (self.squashed and self.params.get("use_sde")):
            return math.inf
        clip_mean = float(self.params.get("clip_mean", SacParams.added_later()["clip_mean"]))
        if not clip_mean >= 0:
            raise ValueError(f"clip_mean is {clip_mean}")
        return clip_mean or math.inf

    def network_params(self) -> dict[str, Any]:
        """The parameters to rebuild the network from. The model's own are checked: a file may be forged."""
        if own := MODELS[self.model].params:
            own.parse({name: self.params[name] for name in own.model_fields})
        return self.params | {"net_arch": self.net_arch, "activation": self.activation}


class _Version(msgspec.Struct):
    format_version: int


class NewerFormat(InvalidInput):
    """The file is sound, but a later release wrote it."""


def gather(networks: Mapping[str, nn.Module], moments: RunningMoments | None) -> dict[str, Tensor]:
    """Copy the networks' tensors and the observation statistics to the CPU, under their names in the file."""
    tensors = {
        f"{name}.{key}": tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    if moments:
        for key in ("mean", "variance", "count"):
            tensors[f"{_MOMENTS}.{key}"] = torch.tensor(getattr(moments, key), dtype=torch.float64)
    return tensors


def encode_metadata(metadata: Metadata) -> dict[str, str]:
    return {_METADATA_KEY: msgspec.json.encode(metadata).decode()}


def dump_weights(metadata: Metadata, tensors: dict[str, Tensor]) -> bytes:
    """The bytes of a weights file."""
    return safetensors.torch.save(tensors, encode_metadata(metadata))


def read_weights(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    """Read a weights file. Raises `InvalidInput` if it is damaged, too new, or not rlboard's."""
    if not path.is_file():
        raise NotFound(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
            if text is None:
                if advice := how_to_load(file.metadata() or {}):
                    raise InvalidInput(str(path), f"holds no policy that rlboard can rebuild; {advice}")
                raise InvalidInput(str(path), "is a safetensors file, but rlboard did not write it")
            version = msgspec.json.decode(text, type=_Version).format_version
            if version > FORMAT_VERSION:
                raise NewerFormat(str(path), f"has format version {version}; upgrade rlboard to read it")
            names = file.keys()
            return msgspec.json.decode(text, type=Metadata), {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, msgspec.MsgspecError) as error:
        raise InvalidInput(str(path), f"is damaged, or is not a safetensors file ({error})") from error


def state_dict_of(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """One network's `state_dict`, from among all of a file's tensors."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def restore(networks: Mapping[str, nn.Module], tensors: Mapping[str, Tensor]) -> None:
    """Load each network, targets included, from the tensors under its name."""
    for name, network in networks.items():
        network.load_state_dict(state_dict_of(tensors, name))


def read_moments(tensors: Mapping[str, Tensor], size: int) -> RunningMoments | None:
    """The running statistics of observations, or None if the run did not normalise them."""
    stored = state_dict_of(tensors, _MOMENTS)
    if not stored:
        return None
    moments = RunningMoments()
    moments.mean, moments.variance = (
        stored[key].numpy().reshape(size).copy() for key in ("mean", "variance")
    )
    moments.count = stored["count"].item()
    return moments
