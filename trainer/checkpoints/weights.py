"""The weights file: safetensors, with all that is needed to rebuild the policy in its metadata."""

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
from rlboard.spec.params import Activation
from rlboard.spec.validation import quote
from rlboard.trainer.envs.normalize import RunningMoments

FORMAT_VERSION = 3
UNSCALED_FORMAT_VERSION = 2
"""Weights whose actions are not `rescaled` keep this version, which earlier releases play rightly."""
# One key, because safetensors writes several in a random order, and equal weights should be equal bytes.
_METADATA_KEY = "rlboard"
_MOMENTS = "observation_moments"


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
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
    """The acting network's, where they may be more than the actions need. The first ones are used."""
    squashed: bool = False
    rescaled: bool = False
    """Outputs of -1 to 1 span the bounds of the actions."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"unknown model {quote(self.model)}")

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
    """Copies of all that a weights file holds."""
    tensors = {
        f"{name}.{key}": tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    if moments:
        for key in ("mean", "variance", "count"):
            tensors[f"{_MOMENTS}.{key}"] = torch.tensor(getattr(moments, key), dtype=torch.float64)
    return tensors


def encode_metadata(card: Metadata) -> dict[str, str]:
    return {_METADATA_KEY: msgspec.json.encode(card).decode()}


def dump_weights(card: Metadata, tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save(tensors, encode_metadata(card))


def read_weights(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    if not path.is_file():
        raise NotFound(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = (file.metadata() or {}).get(_METADATA_KEY)
            if metadata is None:
                if advice := how_to_load(file.metadata() or {}):
                    raise InvalidInput(str(path), f"holds no policy that rlboard can rebuild; {advice}")
                raise InvalidInput(str(path), "is a safetensors file, but rlboard did not write it")
            version = msgspec.json.decode(metadata, type=_Version).format_version
            if version > FORMAT_VERSION:
                raise NewerFormat(str(path), f"has format version {version}; upgrade rlboard to read it")
            names = file.keys()
            return msgspec.json.decode(metadata, type=Metadata), {
                name: file.get_tensor(name) for name in names
            }
    except (safetensors.SafetensorError, msgspec.MsgspecError) as error:
        raise InvalidInput(str(path), f"is damaged, or is not a safetensors file ({error})") from error


def named(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """The state of one network."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def restore(networks: Mapping[str, nn.Module], tensors: Mapping[str, Tensor]) -> None:
    """Loads each network, targets included, from the tensors under its name."""
    for name, network in networks.items():
        network.load_state_dict(named(tensors, name))


def read_moments(tensors: Mapping[str, Tensor], size: int) -> RunningMoments | None:
    stored = named(tensors, _MOMENTS)
    if not stored:
        return None
    moments = RunningMoments()
    moments.mean, moments.variance = (
        stored[key].numpy().reshape(size).copy() for key in ("mean", "variance")
    )
    moments.count = stored["count"].item()
    return moments
