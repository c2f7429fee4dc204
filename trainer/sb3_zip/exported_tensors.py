"""A weights file's tensors, as the `state_dict` of Stable-Baselines3's policy."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.spec.action_bounds import centres_and_scales
from rlboard.trainer.checkpoints.weights import Metadata, state_dict_of
from rlboard.trainer.sb3_zip.layers import Network, networks_of, their_log_std


def _scaled_log_std(log_std: Tensor, scales: Tensor, use_expln: bool) -> Tensor:
    """The log of `scales` times the standard deviation, for a model with `full_std` and no `use_expln`."""
    if use_expln:
        log_std = torch.where(log_std <= 0, log_std, (log_std.clamp(min=0).log1p() + 1).log())
    return log_std + scales.log()


def _fit_outputs(tensors: dict[str, Tensor], metadata: Metadata, actor: Network) -> None:
    weight, bias = (actor.our_tensor(len(metadata.net_arch), kind) for kind in ("weight", "bias"))
    if metadata.rescaled and not metadata.squashed:
        # SB3's outputs are the actions themselves, so the last layer does the rescaling.
        centres, scales = (
            torch.tensor(side, dtype=torch.float64) for side in centres_and_scales(metadata.action_space)
        )
        tensors[weight] = tensors[weight] * scales.unsqueeze(1)
        tensors[bias] = tensors[bias] * scales + centres
        use_expln = bool(metadata.params.get("use_expln"))
        tensors["distribution.log_std"] = _scaled_log_std(tensors["distribution.log_std"], scales, use_expln)
    if metadata.masked and metadata.action_space["type"] == "multi_binary":
        # MaskablePPO has a logit for off and one for on. Ours is their difference.
        for name in (weight, bias):
            tensors[name] = torch.stack([torch.zeros_like(tensors[name]), tensors[name]], dim=1).flatten(0, 1)


def exported_tensors(
    metadata: Metadata, tensors: dict[str, Tensor], columns: NDArray[np.int64], policy: Any
) -> dict[str, Tensor]:
    """The `state_dict` for `policy`. `columns` gives our input for each of its inputs."""
    tensors = dict(tensors)
    n_critics = sum(name.startswith("critic.q.") and name.endswith(".layers.0.bias") for name in tensors)
    networks = networks_of(metadata.algorithm, n_critics, metadata.params)
    _fit_outputs(tensors, metadata, networks[0])
    state = {}
    for network in networks:
        first = network.our_tensor(0, "weight")
        # A critic's further columns read the action.
        tensors[first] = torch.cat([tensors[first][:, columns], tensors[first][:, len(columns) :]], dim=1)
        for place, names in enumerate(network.their_layers(network.our_hidden_layers(tensors))):
            for kind in ("weight", "bias"):
                rows = tensors[network.our_tensor(place, kind)].chunk(len(names))
                state |= {f"{name}.{kind}": part for name, part in zip(names, rows, strict=True)}
    if "distribution.log_std" in tensors:
        state[their_log_std(metadata.algorithm)] = tensors["distribution.log_std"]
    moments = state_dict_of(tensors, "observation_moments")
    for name in policy.state_dict():
        module, _, kind = name.rpartition(".")
        if module.endswith("features_extractor"):
            state[name] = moments[kind].reshape(()) if kind == "count" else moments[kind].ravel()[columns]
    return state
