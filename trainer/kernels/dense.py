"""The forward and backward pass of an MLP.

`weights` holds, for each layer, one row for each input and then the biases. `hidden` holds each hidden
layer's values for as many rows as `inputs` has, of which the first `count` are used.
"""

import numpy as np

from rlboard.trainer.kernels.compiling import Indices, Matrix, Vector, inlined, kernel
from rlboard.trainer.kernels.tiles import (
    ADD_TO_RESULT,
    LANES,
    VECTORS,
    product_tile,
    thin_row,
    transpose_tile,
)

F = np.float32

_SIX_ROWS, _TWO_ROWS, _ONE_ROW = (product_tile(rows, VECTORS) for rows in (6, 2, 1))
_EDGE = product_tile(8, 1, ragged=True)
_ONE_OUTPUT, _TWO_OUTPUTS, _THREE_OUTPUTS, _FOUR_OUTPUTS = map(thin_row, (1, 2, 3, 4))
THIN = 4
"""A layer with at most this many outputs is computed along its inputs."""
BLOCK = 96
"""Rows that go through all the layers together, so that they stay in the processor's nearest caches."""


@inlined
def tanh(x: np.float32) -> np.float32:
    """A rational function with Eigen's coefficients, within 4e-7. Unlike the C library's, it vectorises."""
    s = x * x
    above = ((F(-2.7607684774e-16) * s + F(2.0001879048e-13)) * s + F(-8.6046715221e-11)) * s
    above = (((above + F(5.1222970904e-08)) * s + F(1.4857223572e-05)) * s + F(6.3726192888e-04)) * s
    below = ((F(1.1982583947e-06) * s + F(1.1853470569e-04)) * s + F(2.2684346324e-03)) * s
    ratio = x * (above + F(4.8935245589e-03)) / (below + F(4.8935251855e-03))
    # Exactly 1 beyond its range, so that a saturated unit has no slope.
    return F(1) if x > F(7.9053111) else F(-1) if x < F(-7.9053111) else ratio


@inlined
def _address(array: Vector, place: int) -> int:
    return int(np.int64(array.ctypes.data)) + 4 * place


@kernel
def _product(a: int, a_row: int, a_column: int, b: int, bias: int, c: int, m: int, k: int, n: int) -> None:
    """c = bias + a b, by their addresses. `a` is m by k with the given strides, and the others are packed."""
    column = 0
    while column < n:
        whole, row = n - column >= VECTORS * LANES, 0
        while row < m:
            left, result = a + 4 * row * a_row, c + 4 * (row * n + column)
            first = bias + 4 * column if bias > 0 else bias
            tile = (left, b + 4 * column, first, result, a_row, a_column, n, k, m - row, n - column)
            if not whole:
                _EDGE(tile)
                row += 8
            elif m - row >= 6:
                _SIX_ROWS(tile)
                row += 6
            elif m - row >= 2:
                _TWO_ROWS(tile)
                row += 2
            else:
                _ONE_ROW(tile)
                row += 1
        column += VECTORS * LANES if whole else LANES


@kernel
def _transpose(source: Vector, target: Vector, rows: int, columns: int) -> None:
    tiled_rows, tiled_columns = rows - rows % LANES, columns - columns % LANES
    for row in range(0, tiled_rows, LANES):
        for column in range(0, tiled_columns, LANES):
            square, image = _address(source, row * columns + column), _address(target, column * rows + row)
            transpose_tile((square, image, columns, rows))
    # Unsigned indices spare numba's test for negative ones.
    for column in range(columns):
        for row in range(tiled_rows if column < tiled_columns else 0, rows):
            target[np.uint64(column * rows + row)] = source[np.uint64(row * columns + column)]


@inlined
def _thin_layer(x: int, weights: int, y: int, count: int, n_in: int, n_out: int) -> None:
    for row in range(count):
        arguments = (x + 4 * row * n_in, weights, y + 4 * row * n_out, n_in)
        if n_out == 1:
            _ONE_OUTPUT(arguments)
        elif n_out == 2:
            _TWO_OUTPUTS(arguments)
        elif n_out == 3:
            _THREE_OUTPUTS(arguments)
        else:
            _FOUR_OUTPUTS(arguments)


@kernel
def forward(
    weights: Vector,
    sizes: Indices,
    uses_tanh: bool,
    inputs: Matrix,
    hidden: Vector,
    outputs: Matrix,
    count: int,
) -> None:
    for start in range(0, count, BLOCK):
        rows = min(BLOCK, count - start)
        x, at, place = _address(inputs, start * sizes[0]), 0, 0
        for layer in range(1, len(sizes)):
            n_in, n_out, last = sizes[layer - 1], sizes[layer], layer == len(sizes) - 1
            y = _address(outputs, start * n_out) if last else _address(hidden, place + start * n_out)
            matrix = _address(weights, at)
            if n_out <= THIN:
                _thin_layer(x, matrix, y, rows, n_in, n_out)
            else:
                _product(x, n_in, 1, matrix, matrix + 4 * n_in * n_out, y, rows, n_in, n_out)
            if last:
                break
            values = hidden[place + start * n_out : place + (start + rows) * n_out]
            if uses_tanh:
                for i in range(len(values)):
                    values[i] = tanh(values[i])
            else:
                for i in range(len(values)):
                    values[i] = F(0) if values[i] < 0 else values[i]
            x, at, place = y, at + (n_in + 1) * n_out, place + len(inputs) * n_out


@kernel
def backward(
    weights: Vector,
    sizes: Indices,
    uses_tanh: bool,
    inputs: Matrix,
    hidden: Vector,
    scratch: Vector,
    d_weights: Vector,
    d_inputs: Matrix,
    d_hidden: Vector,
    d_outputs: Matrix,
    to_inputs: bool,
    count: int,
) -> None:
    """From `d_outputs` to `d_weights`, or with `to_inputs`, to `d_inputs` alone.

    `scratch` holds each layer's transposed weights, then a thin last layer's transposed gradient, then a 1.
    """
    at, top = 0, len(sizes) - 1
    for layer in range(1, len(sizes)):
        if to_inputs or layer > 1:
            _transpose(weights[at:], scratch[at:], sizes[layer - 1], sizes[layer])
        at += (sizes[layer - 1] + 1) * sizes[layer]
    thin_gradient, one = scratch[len(weights) :], _address(scratch, len(scratch) - 1)
    scratch[-1] = 1

    for start in range(0, count, BLOCK):
        rows, so_far = min(BLOCK, count - start), ADD_TO_RESULT if start else 0
        d_y, at, place = _address(d_outputs, start * sizes[top]), len(weights), len(hidden)
        for layer in range(top, 0, -1):
            n_in, n_out, first = sizes[layer - 1], sizes[layer], layer == 1
            at, place = at - (n_in + 1) * n_out, place - len(inputs) * n_in
            if not to_inputs:
                x = _address(inputs, start * n_in) if first else _address(hidden, place + start * n_in)
                if layer == top and n_out <= THIN:
                    _product(d_y, 1, n_out, x, so_far, _address(thin_gradient, 0), n_out, rows, n_in)
                    if start + rows == count:
                        _transpose(thin_gradient, d_weights[at:], n_out, n_in)
                else:
                    _product(x, 1, n_in, d_y, so_far, _address(d_weights, at), n_in, rows, n_out)
                # A bias is the weight of an input that is always 1.
                _product(one, 0, 0, d_y, so_far, _address(d_weights, at + n_in * n_out), 1, rows, n_out)
                if first:
                    break
            # Every block reuses the first rows of `d_hidden`.
            d_x = _address(d_inputs, start * n_in) if first else _address(d_hidden, place)
            _product(d_y, n_out, 1, _address(scratch, at), 0, d_x, rows, n_out, n_in)
            if first:
                break
            values, gradients = hidden[place + start * n_in :], d_hidden[place : place + rows * n_in]
            if uses_tanh:
                for i in range(len(gradients)):
                    gradients[i] *= F(1) - values[i] * values[i]
            else:
                for i in range(len(gradients)):
                    slope = gradients[i]
                    gradients[i] = F(0) if values[i] <= 0 else slope
            d_y = d_x


@kernel
def drop_idle_rows(sizes: Indices, hidden: Vector, d_outputs: Matrix, kept: Indices) -> int:
    """Moves the rows whose one output has a gradient to the front, notes which they were, and counts them."""
    count, rows = 0, len(d_outputs)
    for row in range(rows):
        if d_outputs[row, 0] != 0:
            kept[count], d_outputs[count, 0], place = row, d_outputs[row, 0], 0
            for width in sizes[1:-1]:
                source, target = hidden[place + row * width :], hidden[place + count * width :]
                for unit in range(width):
                    target[unit] = source[unit]
                place += rows * width
            count += 1
    return count


@kernel
def add_rows(rows: Matrix, places: Indices, totals: Matrix, count: int) -> None:
    for row in range(count):
        for column in range(rows.shape[1]):
            totals[places[row], column] += rows[row, column]
