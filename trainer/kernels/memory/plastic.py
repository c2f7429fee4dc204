"""The multi-plasticity network of `networks/memory.py`, forward and backward through time.

Each layer's weights are a dense layer, and then eta and the logit of lambda. Its matrix M has one row for
each input, as its weights do. A sequence goes through time alone, so that its M stays in the cache. The tape
has only each layer's inputs, from which the backward pass builds one sequence's matrices again.
"""

import math

import numpy as np

from rlboard.spec.model_params import MAX_LAMBDA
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


def tape_size(map_width: int, width: int, layers: int) -> int:
    """The floats that one row takes."""
    return map_width + (layers - 1) * width


def scratch_size(n_in: int, width: int, layers: int, matrices: int) -> int:
    """With room for the M of that many steps, and for its gradient."""
    return (matrices + 1) * max(n_in, width if layers > 1 else 0) * width + width


@inlined
def _places(handle: Indices, layer: int, rows: int) -> tuple[int, int, int, int, int]:
    """A layer's number of inputs, its place in the weights and in a state, and its inputs and outputs."""
    plan = read_plan(handle)
    width, first_in = plan.width, plan.map_width or plan.n_inputs
    taped = skip(plan.tape, rows * (plan.map_width + layer * width))
    outputs = plan.outputs if layer == plan.layers - 1 else taped
    if layer == 0:
        return first_in, 0, 0, plan.tape if plan.map_width else plan.inputs, outputs
    in_state = (first_in + (layer - 1) * width) * width
    return width, in_state + layer * (width + 2 * plan.gates), in_state, skip(taped, -rows * width), outputs


@inlined
def _rates(layer: int, n_in: int, width: int) -> tuple[float, float]:
    """Eta and lambda."""
    own = floats(layer, (n_in + 1) * width)
    return float(own[0]), MAX_LAMBDA / (1 + math.exp(-own[1]))


@kernel
def _map_inputs(handle: Indices, rows: int) -> None:
    plan = read_plan(handle)
    for row in range(rows):
        x, mapped = floats(plan.inputs, row * plan.n_inputs), floats(plan.tape, row * plan.map_width)
        for j in range(plan.map_width):
            total, weight = floats(plan.map_bias, 0)[j], floats(plan.map_weight, j * plan.n_inputs)
            for i in range(plan.n_inputs):
                total += weight[i] * x[i]
            mapped[j] = total


@kernel
def _respond(layer: int, matrix: int, x_at: int, h_at: int, n_in: int, width: int) -> None:
    """h = tanh((W * (1 + M)) x + b), where `h` comes in as W x + b."""
    h = floats(h_at, 0)
    for i in range(n_in):
        x, weight, modulation = floats(x_at, 0)[i], floats(layer, i * width), floats(matrix, i * width)
        for j in range(width):
            h[j] += weight[j] * modulation[j] * x
    for j in range(width):
        h[j] = tanh(h[j])


@kernel
def _adapt(matrix: int, x_at: int, h_at: int, n_in: int, width: int, eta: float, decay: float) -> None:
    """M <- lambda M + eta h x^T"""
    h, kept = floats(h_at, 0), F(decay)
    for i in range(n_in):
        rate, modulation = F(eta) * floats(x_at, 0)[i], floats(matrix, i * width)
        for j in range(width):
            modulation[j] = kept * modulation[j] + rate * h[j]


@kernel
def forward(handle: Indices, steps: int) -> int:
    """Fills the `outputs` of a `Plan`."""
    plan = read_plan(handle)
    width, starts, slots = plan.width, integers(plan.starts, 0), integers(plan.slots, 0)
    rows = starts[steps]
    _map_inputs(handle, rows)
    for number in range(plan.layers):
        n_in, offset, in_state, inputs, outputs = _places(handle, number, rows)
        layer = skip(plan.weights, offset)
        linear(inputs, layer, outputs, rows, n_in, width)
        if not plan.gates:
            values = floats(outputs, 0)
            for i in range(rows * width):
                values[i] = tanh(values[i])
            continue
        eta, decay = _rates(layer, n_in, width)
        for s in range(starts[1]):
            matrix = skip(plan.states, slots[s] * plan.state_size + in_state)
            if not plan.keeps_state:
                copy(matrix, plan.scratch, n_in * width)
                matrix = plan.scratch
            for t in range(steps):
                row = starts[t] + s
                if row >= starts[t + 1]:
                    break
                x, h = skip(inputs, row * n_in), skip(outputs, row * width)
                _respond(layer, matrix, x, h, n_in, width)
                _adapt(matrix, x, h, n_in, width, eta, decay)
    return 0


@kernel
def _step_backward(
    layer: int,
    d_layer: int,
    matrix: int,
    d_matrix: int,
    x_at: int,
    h_at: int,
    d_h_at: int,
    spare: int,
    n_in: int,
    width: int,
    eta: float,
    decay: float,
    to_inputs: bool,
) -> tuple[float, float]:
    """Adds one step to `d_layer`, and takes `d_matrix` back over it. Returns its share for eta and lambda.

    With `to_inputs`, the gradient of the step's input takes the place of `d_h`.
    """
    x, h, d_h = floats(x_at, 0), floats(h_at, 0), floats(d_h_at, 0)
    d_sum, d_bias = floats(spare, 0), floats(d_layer, n_in * width)
    rate, kept, d_eta, d_decay = F(eta), F(decay), F(0), F(0)
    for i in range(n_in * width):
        d_decay += floats(d_matrix, 0)[i] * floats(matrix, 0)[i]
    clear(spare, width)
    for i in range(n_in):
        value, later = x[i], floats(d_matrix, i * width)
        for j in range(width):
            d_sum[j] += later[j] * value
    for j in range(width):
        d_eta += d_sum[j] * h[j]
        d_sum[j] = (d_h[j] + rate * d_sum[j]) * (F(1) - h[j] * h[j])
        d_bias[j] += d_sum[j]
    for i in range(n_in):
        value, later, modulation = x[i], floats(d_matrix, i * width), floats(matrix, i * width)
        weight, d_weight = floats(layer, i * width), floats(d_layer, i * width)
        if to_inputs:
            d_x = F(0)
            for j in range(width):
                d_x += weight[j] * (F(1) + modulation[j]) * d_sum[j] + rate * later[j] * h[j]
            d_h[i] = d_x
        for j in range(width):
            slope = d_sum[j] * value
            d_weight[j] += slope + slope * modulation[j]
            later[j] = kept * later[j] + slope * weight[j]
    return float(d_eta), float(d_decay)


@kernel
def _through_time(handle: Indices, number: int, steps: int) -> None:
    """A plastic layer's gradient. Above the first layer, `d_outputs` become those of the layer below."""
    plan = read_plan(handle)
    width, starts, slots = plan.width, integers(plan.starts, 0), integers(plan.slots, 0)
    n_in, offset, in_state, inputs, outputs = _places(handle, number, starts[steps])
    layer, d_layer, size = skip(plan.weights, offset), skip(plan.d_weights, offset), n_in * width
    spare, d_matrix, matrices = plan.scratch, skip(plan.scratch, width), skip(plan.scratch, width + size)
    eta, decay = _rates(layer, n_in, width)
    d_eta = d_decay = 0.0
    clear(d_layer, size + width)
    length = steps
    for s in range(starts[1]):
        while starts[length - 1] + s >= starts[length]:
            length -= 1
        copy(skip(plan.states, slots[s] * plan.state_size + in_state), matrices, size)
        for t in range(length - 1):
            x, h = skip(inputs, (starts[t] + s) * n_in), skip(outputs, (starts[t] + s) * width)
            copy(skip(matrices, t * size), skip(matrices, (t + 1) * size), size)
            _adapt(skip(matrices, (t + 1) * size), x, h, n_in, width, eta, decay)
        clear(d_matrix, size)
        for t in range(length - 1, -1, -1):
            row, matrix = starts[t] + s, skip(matrices, t * size)
            x, h, d_h = (
                skip(inputs, row * n_in),
                skip(outputs, row * width),
                skip(plan.d_outputs, row * width),
            )
            for_eta, for_decay = _step_backward(
                layer, d_layer, matrix, d_matrix, x, h, d_h, spare, n_in, width, eta, decay, number > 0
            )
            d_eta, d_decay = d_eta + for_eta, d_decay + for_decay
    d_rates = floats(d_layer, size + width)
    d_rates[0], d_rates[1] = d_eta, d_decay * decay * (1 - decay / MAX_LAMBDA)


@kernel
def backward(handle: Indices, steps: int) -> int:
    """From the `d_outputs` of a `Plan` to its `d_weights`."""
    plan = read_plan(handle)
    width, rows = plan.width, integers(plan.starts, 0)[steps]
    for number in range(plan.layers - 1, -1, -1):
        if plan.gates:
            _through_time(handle, number, steps)
            continue
        n_in, offset, _, inputs, outputs = _places(handle, number, rows)
        # The outputs are needed no more, so the gradient of their sums takes their place.
        values, d_values = floats(outputs, 0), floats(plan.d_outputs, 0)
        for i in range(rows * width):
            values[i] = d_values[i] * (F(1) - values[i] * values[i])
        linear_gradient(inputs, outputs, skip(plan.d_weights, offset), plan.scratch, rows, n_in, width)
        if number:
            transpose(skip(plan.weights, offset), plan.scratch, width, width)
            input_gradient(outputs, plan.scratch, plan.d_outputs, rows, width, width)
    return 0
