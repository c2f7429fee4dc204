"""torch's RNN, GRU and LSTM, forward and backward through time.

Each layer's weights are two dense layers: that of its input, and that of its own last output. A layer's part
of the tape has its gates, then an LSTM's cells or a GRU's recalled candidates, and then its outputs.
"""

import numpy as np

from rlboard.trainer.kernels.compiling import Indices, inlined, kernel
from rlboard.trainer.kernels.dense import tanh
from rlboard.trainer.kernels.memory.plan import (
    clear,
    copy,
    floats,
    input_gradient,
    integers,
    linear,
    linear_gradient,
    read_plan,
    skip,
    transpose,
)

F = np.float32

RNN, GRU, LSTM = 1, 3, 4
BLOCK = 48
"""Sequences that go through time together. What they carry from step to step then stays in the cache."""


def tape_size(gates: int, width: int, layers: int) -> int:
    """The floats that one row takes."""
    return ((gates + 1 + (gates != RNN)) * layers - 1) * width


def scratch_size(gates: int, width: int, trains: bool) -> int:
    return max(BLOCK * (gates + 1) * width, (2 * BLOCK + gates * width) * width if trains else 0)


@inlined
def _sigmoid(x: np.float32) -> np.float32:
    return F(0.5) + F(0.5) * tanh(F(0.5) * x)


@kernel
def _cell(
    kind: int, width: int, gates_at: int, recalled_at: int, carried_at: int, extra_at: int, h_at: int
) -> None:
    """One step of one sequence. The gates come in as the input's part, and `recalled` is the memory's part.

    What is `carried` is an LSTM's last cell, or a GRU's last output.
    """
    gates, recalled, carried = floats(gates_at, 0), floats(recalled_at, 0), floats(carried_at, 0)
    extra, h = floats(extra_at, 0), floats(h_at, 0)
    if kind == RNN:
        for j in range(width):
            h[j] = tanh(gates[j] + recalled[j])
        return
    for j in range(2 * width):
        gates[j] = _sigmoid(gates[j] + recalled[j])
    second, candidate = floats(gates_at, width), floats(gates_at, 2 * width)
    recalled_candidate = floats(recalled_at, 2 * width)
    if kind == GRU:
        for j in range(width):
            extra[j] = recalled_candidate[j]
            candidate[j] = tanh(candidate[j] + gates[j] * recalled_candidate[j])
        for j in range(width):
            h[j] = candidate[j] + second[j] * (carried[j] - candidate[j])
        return
    output, recalled_output = floats(gates_at, 3 * width), floats(recalled_at, 3 * width)
    for j in range(width):
        candidate[j] = tanh(candidate[j] + recalled_candidate[j])
        extra[j] = second[j] * carried[j] + gates[j] * candidate[j]
    for j in range(width):
        output[j] = _sigmoid(output[j] + recalled_output[j])
        h[j] = output[j] * tanh(extra[j])


@kernel
def _cell_backward(
    kind: int,
    width: int,
    gates_at: int,
    carried_at: int,
    extra_at: int,
    h_at: int,
    d_h_at: int,
    d_carried_at: int,
) -> None:
    """Replaces the gates with the gradient of what was recalled, and passes `d_carried` one step back.

    The input's part has the same gradient, but for a GRU's candidate. That one is left in `extra`.
    """
    gates, carried, extra = floats(gates_at, 0), floats(carried_at, 0), floats(extra_at, 0)
    h, d_h, d_carried = floats(h_at, 0), floats(d_h_at, 0), floats(d_carried_at, 0)
    second, candidate, output = (
        floats(gates_at, width),
        floats(gates_at, 2 * width),
        floats(gates_at, 3 * width),
    )
    if kind == RNN:
        for j in range(width):
            gates[j] = d_h[j] * (F(1) - h[j] * h[j])
    elif kind == GRU:
        for j in range(width):
            reset, update, new, slope = gates[j], second[j], candidate[j], d_h[j] + d_carried[j]
            d_new = slope * (F(1) - update) * (F(1) - new * new)
            gates[j] = d_new * extra[j] * reset * (F(1) - reset)
            second[j] = slope * (carried[j] - new) * update * (F(1) - update)
            candidate[j], extra[j], d_carried[j] = d_new * reset, d_new, slope * update
    else:
        for j in range(width):
            shown, squashed, slope = output[j], tanh(extra[j]), d_h[j]
            d_carried[j] += slope * shown * (F(1) - squashed * squashed)
            output[j] = slope * squashed * shown * (F(1) - shown)
        for j in range(width):
            admitted, kept, new, d_cell = gates[j], second[j], candidate[j], d_carried[j]
            gates[j] = d_cell * new * admitted * (F(1) - admitted)
            second[j] = d_cell * carried[j] * kept * (F(1) - kept)
            candidate[j] = d_cell * admitted * (F(1) - new * new)
            d_carried[j] = d_cell * kept


@inlined
def _places(handle: Indices, layer: int, rows: int) -> tuple[int, int, int, int, int, int]:
    """A layer's number of inputs and its place in the weights, and its inputs, gates, extras and outputs."""
    plan = read_plan(handle)
    width, wide = plan.width, plan.gates * plan.width
    taped = wide if plan.gates == RNN else wide + width
    gates = skip(plan.tape, layer * rows * (taped + width))
    outputs = plan.outputs if layer == plan.layers - 1 else skip(gates, rows * taped)
    if layer == 0:
        return plan.n_inputs, 0, plan.inputs, gates, skip(gates, rows * wide), outputs
    offset = (plan.n_inputs + (2 * layer - 1) * width + 2 * layer) * wide
    return width, offset, skip(gates, -rows * width), gates, skip(gates, rows * wide), outputs


@inlined
def _stored(handle: Indices, sequence: int, part: int) -> int:
    """Where a sequence's first memory lies. Its parts are each layer's output, and then each layer's cell."""
    plan = read_plan(handle)
    return skip(plan.states, integers(plan.slots, 0)[sequence] * plan.state_size + part * plan.width)


@kernel
def forward(handle: Indices, steps: int) -> int:
    """Fills the `outputs` of a `Plan`."""
    plan = read_plan(handle)
    kind, width, wide, starts = plan.gates, plan.width, plan.gates * plan.width, integers(plan.starts, 0)
    recalled, first_outputs = plan.scratch, skip(plan.scratch, BLOCK * wide)
    for layer in range(plan.layers):
        n_in, offset, x, gates, extras, outputs = _places(handle, layer, starts[steps])
        own_weights = skip(plan.weights, offset + (n_in + 1) * wide)
        carried_part, carried_rows = (plan.layers + layer, extras) if kind == LSTM else (layer, outputs)
        linear(x, skip(plan.weights, offset), gates, starts[steps], n_in, wide)
        for first in range(0, starts[1], BLOCK):
            for s in range(min(BLOCK, starts[1] - first)):
                copy(_stored(handle, first + s, layer), skip(first_outputs, s * width), width)
            last_outputs = first_outputs
            for t in range(steps):
                count = min(BLOCK, starts[t + 1] - starts[t] - first)
                if count <= 0:
                    break
                linear(last_outputs, own_weights, recalled, count, width, wide)
                for s in range(count):
                    row, stored = starts[t] + first + s, _stored(handle, first + s, carried_part)
                    carried = skip(carried_rows, (starts[t - 1] + first + s) * width) if t else stored
                    extra, h = skip(extras, row * width), skip(outputs, row * width)
                    _cell(kind, width, skip(gates, row * wide), skip(recalled, s * wide), carried, extra, h)
                    if plan.keeps_state:
                        copy(h, _stored(handle, first + s, layer), width)
                        if kind == LSTM:
                            copy(extra, stored, width)
                last_outputs = skip(outputs, (starts[t] + first) * width)
    return 0


@kernel
def _through_time(handle: Indices, layer: int, steps: int) -> None:
    """Turns a layer's gates into their gradients. Each row of `d_outputs` becomes the output before it."""
    plan = read_plan(handle)
    kind, width, wide, starts = plan.gates, plan.width, plan.gates * plan.width, integers(plan.starts, 0)
    n_in, offset, _, gates, extras, outputs = _places(handle, layer, starts[steps])
    d_recalled, d_carried = plan.scratch, skip(plan.scratch, BLOCK * width)
    transposed = skip(plan.scratch, 2 * BLOCK * width)
    transpose(skip(plan.weights, offset + (n_in + 1) * wide), transposed, width, wide)
    for first in range(0, starts[1], BLOCK):
        clear(plan.scratch, 2 * BLOCK * width)
        for t in range(steps - 1, -1, -1):
            count = min(BLOCK, starts[t + 1] - starts[t] - first)
            for s in range(count):
                row = starts[t] + first + s
                if t:
                    before = (starts[t - 1] + first + s) * width
                    last_h, last_cell = skip(outputs, before), skip(extras, before)
                else:
                    last_h, last_cell = (
                        _stored(handle, first + s, layer),
                        _stored(handle, first + s, plan.layers + layer),
                    )
                d_h = skip(plan.d_outputs, row * width)
                total, from_next_step = floats(d_h, 0), floats(d_recalled, s * width)
                for j in range(width):
                    total[j] += from_next_step[j]
                carried = last_cell if kind == LSTM else last_h
                extra, h = skip(extras, row * width), skip(outputs, row * width)
                _cell_backward(
                    kind, width, skip(gates, row * wide), carried, extra, h, d_h, skip(d_carried, s * width)
                )
                copy(last_h, d_h, width)
            if t and count > 0:
                d_gates = skip(gates, (starts[t] + first) * wide)
                input_gradient(d_gates, transposed, d_recalled, count, width, wide)


@kernel
def backward(handle: Indices, steps: int) -> int:
    """From the `d_outputs` of a `Plan` to its `d_weights`."""
    plan = read_plan(handle)
    width, wide, rows = plan.width, plan.gates * plan.width, integers(plan.starts, 0)[steps]
    for layer in range(plan.layers - 1, -1, -1):
        n_in, offset, x, d_gates, extras, _ = _places(handle, layer, rows)
        _through_time(handle, layer, steps)
        d_own_weights = skip(plan.d_weights, offset + (n_in + 1) * wide)
        linear_gradient(plan.d_outputs, d_gates, d_own_weights, plan.scratch, rows, width, wide)
        if plan.gates == GRU:
            for row in range(rows):
                copy(skip(extras, row * width), skip(d_gates, row * wide + 2 * width), width)
        linear_gradient(x, d_gates, skip(plan.d_weights, offset), plan.scratch, rows, n_in, wide)
        if layer:
            transpose(skip(plan.weights, offset), plan.scratch, width, wide)
            input_gradient(d_gates, plan.scratch, plan.d_outputs, rows, width, wide)
    return 0
