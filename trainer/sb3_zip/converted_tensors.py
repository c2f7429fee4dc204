"""A saved model's tensors, under our names and for our inputs."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from rlboard.spec.validation import quote
from rlboard.trainer.checkpoints.weights import gather
from rlboard.trainer.envs.normalize import RunningMoments
from rlboard.trainer.sb3_zip.architecture import Architecture
from rlboard.trainer.sb3_zip.inputs import is_image, our_columns
from rlboard.trainer.sb3_zip.layers import their_log_std
from rlboard.trainer.sb3_zip.saved_model import SavedModel
from rlboard.trainer.sb3_zip.statistics import FlatStatistics

_EMBEDDED = tuple(f"features_extractor.{name}" for name in ("mean", "variance", "count"))


def embedded_statistics(model: SavedModel) -> FlatStatistics | None:
    """The statistics that `export` has put inside a model, if it has."""
    found = [[tensor for name, tensor in model.policy.items() if name.endswith(end)] for end in _EMBEDDED]
    if not all(found):
        return None
    mean, variance, count = (copies[0].double().numpy() for copies in found)
    return FlatStatistics(mean, variance, float(count), np.ones(len(mean)))


def _renamed(model: SavedModel, architecture: Architecture) -> dict[str, Tensor]:
    """Every tensor of the policy under our name. One that has no place is refused."""
    left = {name: tensor for name, tensor in model.policy.items() if not name.endswith(_EMBEDDED)}
    tensors = {}
    for network in architecture.networks:
        for place, names in enumerate(network.their_layers(len(network.their_widths(model.policy)))):
            for kind in ("weight", "bias"):
                parts = [left.pop(f"{name}.{kind}") for name in names]
                tensors[network.our_tensor(place, kind)] = torch.cat(parts).float()
    if (log_std := left.pop(their_log_std(architecture.algorithm), None)) is not None:
        tensors["distribution.log_std"] = log_std.float()
    if left:
        raise model.refusal(f"has the tensor {quote(min(left))}, which is no part of a plain MLP policy")
    if "log_ent_coef" in model.variables:
        tensors["temperature.log_ent_coef"] = model.variables["log_ent_coef"].float().reshape(())
    return tensors


def _fit_outputs(tensors: dict[str, Tensor], architecture: Architecture, actions: Space[Any]) -> None:
    if architecture.params.get("use_sde") and architecture.params.get("full_std", True):
        # Where rlboard lacks full_std=False, each action gets a copy of the one column.
        log_std = tensors["distribution.log_std"]
        tensors["distribution.log_std"] = log_std.expand(-1, spaces.flatdim(actions)).contiguous()
    if architecture.params["action_masks"] and isinstance(actions, spaces.MultiBinary):
        # MaskablePPO has a logit for off and one for on. Ours is their difference.
        for kind in ("weight", "bias"):
            name = architecture.networks[0].our_tensor(len(architecture.params["net_arch"]), kind)
            tensors[name] = tensors[name][1::2] - tensors[name][0::2]


def converted_tensors(
    model: SavedModel, architecture: Architecture, observations: Space[Any], statistics: FlatStatistics | None
) -> dict[str, Tensor]:
    """The tensors of the weights file. `observations` is the environment's own space."""
    tensors = _renamed(model, architecture)
    _fit_outputs(tensors, architecture, model.space("action_space"))
    theirs = model.space("observation_space")
    # For each of our inputs, SB3's.
    order = np.argsort(our_columns(observations, theirs))
    factors = statistics.factors if statistics else np.ones(len(order))
    if is_image(theirs) and model.policy_kwargs.get("normalize_images", True):
        factors = factors / 255
    for network in architecture.networks:
        # A critic's further columns read the action.
        weight = tensors[network.our_tensor(0, "weight")][:, : len(order)]
        weight.copy_((weight * torch.from_numpy(factors))[:, order])
    if statistics:
        moments = RunningMoments()
        moments.mean, moments.variance = statistics.mean[order], statistics.variance[order]
        moments.count = statistics.samples
        tensors |= gather({}, moments)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise model.refusal("has weights that are not finite")
    return tensors
