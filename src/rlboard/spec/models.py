"""The table of models. It names each network's builder, so reading it imports no torch.

Other code asks a model's entry what it needs to know, and does not compare the model's name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from rlboard.spec.model_params import Convolutions, ImpalaChannels, Layers, Plasticity
from rlboard.spec.model_sizes import ModelSize, cnn_size, impala_size, mlp_size, plastic_size, recurrent_size
from rlboard.spec.spaces import SpaceDescription
from rlboard.spec.validation import Checked

ModelInputs = Literal["vectors", "sequences", "images", "grids"]


@dataclass(frozen=True)
class ModelEntry:
    """One kind of network. Every algorithm that has parameters for its `inputs` can train it."""

    network: str
    """`module:name` of its builder, which is called as `build(params, inputs, outputs, space)`.

    `inputs` is the length of a flattened observation, and `space` describes the observations. The builder
    returns the kind of network that `trainer/networks/base.py` defines for the model's `inputs`.
    """
    size: Callable[[Mapping[str, Any], int, int, SpaceDescription], ModelSize]
    """Takes the builder's arguments, and estimates the network's size."""
    inputs: ModelInputs = "vectors"
    params: type[Checked] | None = None
    """Its own parameters, which are added to the algorithm's."""
    compiled: bool = False
    """Whether the `numba` backend can train it."""

    @property
    def takes_images(self) -> bool:
        return self.inputs == "images"

    @property
    def takes_grids(self) -> bool:
        return self.inputs == "grids"


_MEMORY = "rlboard.trainer.networks.memory"

DEFAULT_MODEL = "mlp"
MODELS = {
    "mlp": ModelEntry("rlboard.trainer.networks.mlp:build_mlp", mlp_size, compiled=True),
    "rnn": ModelEntry(f"{_MEMORY}:build_rnn", recurrent_size, "sequences", Layers, compiled=True),
    "gru": ModelEntry(
        f"{_MEMORY}:build_gru", partial(recurrent_size, gates=3), "sequences", Layers, compiled=True
    ),
    "lstm": ModelEntry(
        f"{_MEMORY}:build_lstm", partial(recurrent_size, gates=4), "sequences", Layers, compiled=True
    ),
    "mpn": ModelEntry(f"{_MEMORY}:build_mpn", plastic_size, "sequences", Plasticity, compiled=True),
    "mpn-frozen": ModelEntry(
        f"{_MEMORY}:build_frozen_mpn",
        partial(plastic_size, frozen=True),
        "sequences",
        Plasticity,
        compiled=True,
    ),
    "impala": ModelEntry(
        "rlboard.trainer.networks.impala:build_impala", impala_size, "images", ImpalaChannels
    ),
    "cnn": ModelEntry("rlboard.trainer.networks.cnn:Cnn", cnn_size, "grids", Convolutions),
}
