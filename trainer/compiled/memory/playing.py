"""Playing a network with memory on kernels, in a compiled twin or in a Python environment."""

from collections.abc import Hashable
from typing import cast

import numpy as np

from rlboard.trainer.compiled.memory.passes import MemoryPass, in_kernel_order, shape_of
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.compiled.playing import MlpStep
from rlboard.trainer.kernels.addresses import address_of
from rlboard.trainer.kernels.compiling import Vector, bind
from rlboard.trainer.kernels.memory import playing
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.playing.policy import Policy


class MemoryStep:
    """The `NetworkStep` of a network with memory, with a copy of its weights. `states` are its memories."""

    def __init__(self, network: MemoryNetwork, rows: int) -> None:
        memory = network.memory
        parts = [parameter.detach().numpy().T.ravel() for parameter in in_kernel_order(memory)]
        weights = np.concatenate(parts, out=zeros(sum(map(len, parts))))
        self.states = zeros(rows, memory.state_size)
        self._pass = MemoryPass(memory, zeros(rows, shape_of(memory).n_inputs), self.states)
        self._head = MlpStep(network.head, rows)
        remember = address_of(self._pass.kernels.forward)
        self.handle = np.concatenate([[remember], self._pass.plan(memory, weights), self._head.handle])
        self.address = address_of(playing.forward)


class _Player:
    """Runs a network on one observation at a time, and keeps one player's memory."""

    def __init__(self, network: MemoryNetwork, inputs: int) -> None:
        self.step = MemoryStep(network, rows=1)
        self._inputs, self._outputs = zeros(1, inputs), zeros(1, network.head.sizes[-1])
        self._forward = bind(
            playing.forward, self.step.handle, self._inputs, np.ones(1, np.bool_), self._outputs
        )

    def __call__(self, observation: Vector) -> Vector:
        self._inputs[0] = observation
        self._forward()
        return cast(Vector, self._outputs[0].copy())


class CompiledMemoryPolicy(Policy):
    """A policy whose network `kernels_can_run` accepts. Its actions are the original's, rounding aside."""

    def __init__(self, policy: Policy) -> None:
        vars(self).update(vars(policy))
        self._forwards = {}

    def reset(self) -> None:
        for player in cast(dict[Hashable, _Player], self._forwards).values():
            player.step.states.fill(0)

    def _new_forward(self) -> _Player:
        return _Player(cast(MemoryNetwork, self.network), self._coder.inputs)
