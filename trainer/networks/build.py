"""From a model's name and parameters to its network, for training and for loading alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlboard.spec.models import RECURRENT_MODELS, automatic_map_dim
from rlboard.trainer.networks.impala import Impala
from rlboard.trainer.networks.memory import MemoryNetwork, Plastic, Recurrent
from rlboard.trainer.networks.mlp import Mlp

Network = Mlp | MemoryNetwork | Impala


def build_network(
    model: str, params: Mapping[str, Any], inputs: int, outputs: int, shape: Sequence[int] | None = None
) -> Network:
    """`shape` is that of an observation, which only `impala` needs."""
    if model == "impala":
        return Impala(shape or (), params["channels"], params["net_arch"], outputs, params["activation"])
    if model == "mlp":
        return Mlp(inputs, params["net_arch"], outputs, params["activation"])
    width, layers = params["hidden_dim"], params["num_layers"]
    memory: Recurrent | Plastic
    if model in RECURRENT_MODELS:
        memory = Recurrent(model, inputs, width, layers)
    else:
        map_dim = automatic_map_dim(inputs) if params["input_map_dim"] is None else params["input_map_dim"]
        rates = params["eta_init"], params["lambda_init"]
        memory = Plastic(inputs, map_dim, [width] * layers, *rates, frozen=model == "mpn-frozen")
    return MemoryNetwork(memory, Mlp(width, params["net_arch"], outputs, params["activation"]))
