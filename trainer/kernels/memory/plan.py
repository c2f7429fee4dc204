"""What the kernels of every kind of memory are given, and the dense products that they share.

A batch of sequences is packed as in torch's `PackedSequence`. The longest comes first, and step `t` of
sequence `s` is row `starts[t] + s`, so no work is spent on padding. Acting is a batch of one step.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from rlboard.trainer.kernels.addresses import array_at
from rlboard.trainer.kernels.compiling import Indices, inlined, kernel
from rlboard.trainer.kernels.dense import BLOCK, _product, _transpose
from rlboard.trainer.kernels.tiles import ADD_TO_RESULT


class Plan(NamedTuple):
    """The sizes of a memory, and the addresses of its arrays. A kernel takes it as an array of integers."""

    gates: int
    """1 for an RNN, 3 for a GRU and 4 for an LSTM. For an MPN it is 1, or 0 if that is frozen."""
    n_inputs: int
    map_width: int
    """The width of an MPN's input map, or 0."""
    width: int
    layers: int
    state_size: int
    keeps_state: int
    """Whether a forward pass, of one step, leaves the new memory in `states`."""
    weights: int
    d_weights: int
    map_weight: int
    map_bias: int
    inputs: int
    outputs: int
    d_outputs: int
    """The backward pass overwrites these."""
    states: int
    slots: int
    """For each sequence, the row of `states` that it starts from."""
    starts: int
    tape: int
    """What the forward pass keeps for the backward pass, which overwrites it."""
    scratch: int


@inlined
def read_plan(handle: Indices) -> Plan:
    h = handle
    return Plan(
        h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7], h[8], h[9],
        h[10], h[11], h[12], h[13], h[14], h[15], h[16], h[17], h[18],
    )  # fmt: skip


def _pointers_to(element: Any) -> Any:
    """A function of an address and a number of elements to skip. Unlike a slice, a pointer costs nothing."""
    signature = types.CPointer(element)(types.int64, types.int64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))
        return builder.gep(first, [arguments[1]])

    return intrinsic(lambda context, address, skipped: (signature, generate))


floats, integers = _pointers_to(types.float32), _pointers_to(types.int64)


@inlined
def skip(address: int, count: int) -> int:
    """The address that lies `count` floats further on."""
    return address + 4 * count


@kernel
def copy(source: int, target: int, count: int) -> None:
    values, copies = floats(source, 0), floats(target, 0)
    for i in range(count):
        copies[i] = values[i]


@kernel
def clear(target: int, count: int) -> None:
    values = floats(target, 0)
    for i in range(count):
        values[i] = 0


@inlined
def linear(x: int, layer: int, y: int, rows: int, n_in: int, n_out: int) -> None:
    """y = x W + b. A `layer` has one row for each input, and then the biases."""
    _product(x, n_in, 1, layer, skip(layer, n_in * n_out), y, rows, n_in, n_out)


@kernel
def linear_gradient(x: int, d_y: int, d_layer: int, scratch: int, rows: int, n_in: int, n_out: int) -> None:
    """The gradient of `linear`'s weights and biases. It overwrites the first float of `scratch`."""
    # A bias is the weight of an input that is always 1.
    floats(scratch, 0)[0] = 1
    for first in range(0, rows, BLOCK):
        count, so_far, slopes = (
            min(BLOCK, rows - first),
            ADD_TO_RESULT if first else 0,
            skip(d_y, first * n_out),
        )
        _product(skip(x, first * n_in), 1, n_in, slopes, so_far, d_layer, n_in, count, n_out)
        _product(scratch, 0, 0, slopes, so_far, skip(d_layer, n_in * n_out), 1, count, n_out)


@kernel
def transpose(layer: int, target: int, n_in: int, n_out: int) -> None:
    """Lays a layer's weights out for `input_gradient`."""
    size = n_in * n_out
    _transpose(array_at(layer, size, np.float32), array_at(target, size, np.float32), n_in, n_out)


@inlined
def input_gradient(d_y: int, transposed: int, d_x: int, rows: int, n_in: int, n_out: int) -> None:
    """The gradient of `linear`'s inputs."""
    _product(d_y, n_out, 1, transposed, 0, d_x, rows, n_out, n_in)
