"""`StepwiseRunner` of `networks/memory.py` on kernels."""

from torch import Tensor, nn

from rlboard.trainer.compiled.memory.passes import MemoryPass, states_for_kernels, states_for_torch
from rlboard.trainer.compiled.networks import FlatWeights, MlpPass, zeros
from rlboard.trainer.kernels.compiling import Matrix
from rlboard.trainer.networks.base import MemoryNetwork


class CompiledStepper:
    """Runs a network one step at a time on the array `observations`, and keeps each row's memory in `state`.

    `weights` hold the network's head, and its memory's `parameters` from `in_kernel_order`.
    """

    STATE_FIELDS = ("_state",)

    def __init__(
        self, network: MemoryNetwork, parameters: nn.Module, weights: FlatWeights, observations: Matrix
    ) -> None:
        self._memory = network.memory
        self.state = zeros(len(observations), network.memory.state_size)
        self._pass = MemoryPass(network.memory, observations, self.state)
        self.remember = self._pass.bind_forward(network.memory, weights.of(parameters)[0])
        """Takes the number of steps, which is 1."""
        self.head = MlpPass(network.head, weights, self._pass.outputs)
        self.outputs = self.head.outputs

    @property
    def _state(self) -> Tensor:
        """The memory as a checkpoint holds it."""
        return states_for_torch(self._memory, self.state)

    @_state.setter
    def _state(self, state: Tensor) -> None:
        self.state[:] = states_for_kernels(self._memory, state)

    def forward(self, count: int) -> None:
        """Fills `outputs`. `count` is the number of rows."""
        self.remember(1)
        self.head.forward(count)
