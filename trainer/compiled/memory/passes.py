"""The memories of `networks/memory.py` for the kernels: their weights, their states, and their passes."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rlboard.spec.params import KERNEL_ACTIVATIONS
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.kernels.compiling import Indices, Matrix, Vector, bind
from rlboard.trainer.kernels.memory import plastic, recurrent
from rlboard.trainer.kernels.memory.plan import Plan
from rlboard.trainer.networks.base import MemoryNetwork
from rlboard.trainer.networks.memory import Plastic, Recurrent

Memory = Plastic | Recurrent

_GATES = {"RNN_TANH": recurrent.RNN, "GRU": recurrent.GRU, "LSTM": recurrent.LSTM}


def in_kernel_order(memory: Memory) -> nn.ParameterList:
    """The memory's parameters, in the order in which `FlatWeights` must lay them out."""
    if isinstance(memory, Recurrent):
        names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
        cells = memory.cells
        return nn.ParameterList(
            getattr(cells, f"{name}_l{n}") for n in range(cells.num_layers) for name in names
        )
    layers: Any = memory.layers
    return nn.ParameterList(
        each for layer in layers for each in (*layer.linear.parameters(), *layer.parameters(recurse=False))
    )


class MemoryShape(NamedTuple):
    """The first fields of a `Plan`."""

    gates: int
    n_inputs: int
    map_width: int
    width: int
    layers: int
    state_size: int


def shape_of(memory: Memory) -> MemoryShape:
    if isinstance(memory, Recurrent):
        cells = memory.cells
        sizes = (cells.input_size, 0, cells.hidden_size, cells.num_layers)
        return MemoryShape(_GATES[cells.mode], *sizes, memory.state_size)
    width, first_inputs = memory.get_parameter("layers.0.linear.weight").shape
    map_width, n_inputs = memory.map_weight.shape if hasattr(memory, "map_weight") else (0, first_inputs)
    return MemoryShape(
        int(memory.state_size > 0), n_inputs, map_width, width, len(memory.layers), memory.state_size
    )


def kernels_can_run(network: nn.Module, inputs: int) -> bool:
    """Whether the network is a built-in one with memory and that many inputs, in float32 on the CPU."""
    if type(network) is not MemoryNetwork or type(network.memory) not in (Plastic, Recurrent):
        return False
    if network.head.activation not in KERNEL_ACTIVATIONS:
        return False
    tensors = (*network.parameters(), *network.buffers())
    is_plain = all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)
    return is_plain and shape_of(network.memory).n_inputs == inputs


def _turn_matrices(memory: Memory, states: Matrix, to_torch: bool) -> Matrix:
    """A copy of `states` with each of an MPN's matrices transposed. Other states have only one layout."""
    turned = states.copy()
    if isinstance(memory, Plastic) and memory.state_size:
        shape = shape_of(memory)
        widths, start = [shape.map_width or shape.n_inputs] + [shape.width] * shape.layers, 0
        for n_in, n_out in pairwise(widths):
            span, sides = slice(start, start + n_in * n_out), (n_in, n_out) if to_torch else (n_out, n_in)
            turned[:, span] = states[:, span].reshape(-1, *sides).swapaxes(1, 2).reshape(-1, n_in * n_out)
            start = span.stop
    return turned


def states_for_torch(memory: Memory, states: Matrix) -> Tensor:
    return torch.from_numpy(_turn_matrices(memory, states, to_torch=True))


def states_for_kernels(memory: Memory, states: Tensor) -> Matrix:
    if states.shape[1:] != (memory.state_size,):
        raise ValueError(f"a memory has {memory.state_size} numbers, not {list(states.shape[1:])}")
    return _turn_matrices(memory, states.numpy(force=True), to_torch=False)


class Packing(NamedTuple):
    """Where each step of some sequences lies in a packed batch: at `starts[step] + ranks[sequence]`."""

    starts: Indices
    ranks: Indices
    steps: Indices
    """The step that each row holds."""
    sequences: Indices
    """The sequence that each row belongs to."""


def pack(lengths: Indices) -> Packing:
    longest_first = np.argsort(-lengths, kind="stable")
    still_going = len(lengths) - np.bincount(lengths).cumsum()[:-1]
    starts = np.zeros(len(still_going) + 1, np.int64)
    still_going.cumsum(out=starts[1:])
    steps = np.arange(len(still_going)).repeat(still_going)
    return Packing(
        starts, longest_first.argsort(), steps, longest_first[np.arange(len(steps)) - starts[steps]]
    )


class MemoryPass:
    """A memory that is bound to `inputs`, whose rows hold packed sequences of at most `longest` steps.

    Each sequence starts from a row of `states`. Without `longest` it is for acting: row r takes one step from
    `states[r]`, and leaves its new memory there.
    """

    def __init__(self, memory: Memory, inputs: Matrix, states: Matrix, longest: int | None = None) -> None:
        self._shape = shape = shape_of(memory)
        if (inputs.shape[1], states.shape[1]) != (shape.n_inputs, shape.state_size):
            raise ValueError(
                f"the memory does not take {inputs.shape[1]} inputs and {states.shape[1]} of state"
            )
        self._is_acting, rows = longest is None, len(inputs)
        if isinstance(memory, Plastic):
            self.kernels: Any = plastic
            tape = plastic.tape_size(shape.map_width, shape.width, shape.layers)
            matrices = (longest or 0) * shape.gates
            scratch = plastic.scratch_size(
                shape.map_width or shape.n_inputs, shape.width, shape.layers, matrices
            )
        else:
            self.kernels = recurrent
            tape = recurrent.tape_size(shape.gates, shape.width, shape.layers)
            scratch = recurrent.scratch_size(shape.gates, shape.width, trains=not self._is_acting)
        self.inputs, self.outputs, self._states = inputs, zeros(rows, shape.width), states
        self._tape, self._scratch = zeros(rows * tape), zeros(scratch)
        self._starts, self._slots = np.zeros((longest or 1) + 1, np.int64), np.zeros(rows, np.int64)
        self._in_use: list[NDArray[Any]] = []
        """The arrays that plans have only the addresses of."""
        if self._is_acting:
            self.start(pack(np.ones(rows, np.int64)), np.arange(rows))

    def start(self, packing: Packing, slots: Indices) -> None:
        """Says which sequences `inputs` holds, and the row of `states` that each starts from."""
        has_room = len(packing.steps) <= len(self.inputs) and len(packing.starts) <= len(self._starts)
        if not (has_room and slots.min() >= 0 and slots.max() < len(self._states)):
            raise ValueError("the sequences do not fit the memory's arrays")
        self._starts[: len(packing.starts)] = packing.starts
        self._slots[packing.ranks] = slots

    def plan(
        self,
        memory: Memory,
        weights: Vector,
        d_weights: Vector | None = None,
        d_outputs: Matrix | None = None,
    ) -> Indices:
        """What the kernels take. `memory` is any of this shape, and `weights` are its `in_kernel_order`."""
        n_weights = sum(each.numel() for each in memory.parameters())
        input_map = [buffer.numpy() for buffer in memory.buffers()] or [zeros(0), zeros(0)]
        gradients = (zeros(0), zeros(0)) if d_weights is None or d_outputs is None else (d_weights, d_outputs)
        arrays = [weights, gradients[0], *input_map, self.inputs, self.outputs, gradients[1], self._states]
        is_fitting = shape_of(memory) == self._shape and len(weights) == n_weights
        is_fitting &= (len(gradients[0]), gradients[1].size) in ((0, 0), (n_weights, self.outputs.size))
        if not (is_fitting and all(each.dtype == np.float32 and each.flags.c_contiguous for each in arrays)):
            raise ValueError("the weights or the gradients do not fit the memory")
        arrays += [self._slots, self._starts, self._tape, self._scratch]
        self._in_use += arrays
        return np.array(
            Plan._make((*self._shape, self._is_acting, *(each.ctypes.data for each in arrays))), np.int64
        )

    def bind_forward(self, memory: Memory, weights: Vector) -> Callable[[int], int]:
        """Takes the number of steps, and fills `outputs`. It is valid for as long as this object lives."""
        return bind(self.kernels.forward, self.plan(memory, weights))

    def bind_backward(
        self, memory: Memory, weights: Vector, d_weights: Vector, d_outputs: Matrix
    ) -> Callable[[int], int]:
        """Takes the number of steps of the last forward pass, and turns `d_outputs` into `d_weights`."""
        return bind(self.kernels.backward, self.plan(memory, weights, d_weights, d_outputs))
