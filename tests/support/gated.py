"""A new model's network, as a contributor would write one."""

from torch import nn
from torch.nn import functional

from rlboard.trainer.networks.base import FeedforwardNetwork
from rlboard.trainer.networks.mlp import build_mlp


class Gated(FeedforwardNetwork):
    """One gated linear unit, and then the dense layers of `net_arch`."""

    def __init__(self, params, inputs, outputs, space):
        super().__init__()
        self.gate = nn.Linear(inputs, 2 * params["gate_dim"])
        self.head = build_mlp(params, params["gate_dim"], outputs)

    def features(self, x):
        return functional.glu(self.gate(x))
