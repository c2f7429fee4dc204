"""Blocks of a matrix product that fit in vector registers, written in LLVM's portable vector instructions.

A BLAS spends most of a small product's time on calls and on repacking, and numba's own vectoriser will not
keep a block in registers. Matrices are given as addresses, and strides count floats.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""Floats in a register."""
VECTORS = 4 if LANES == 16 else 2
"""Registers across a block. Six rows of them, and one row of the right factor, fill the register file."""
ADD_TO_RESULT = -1
"""In place of the address of a bias, this makes a product add to what its result already holds."""

_FLOAT, _INDEX, _LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def _lanes(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(_LANE, LANES), list(values))


class _Vectors:
    """Emits operations on whole registers, or with `width`, on that many of their lanes."""

    def __init__(self, builder: ir.IRBuilder, width: ir.Value | None = None) -> None:
        self._builder, self._mask = builder, None
        if width is not None:
            widths = self.spread(builder.trunc(width, _LANE))
            self._mask = builder.icmp_signed("<", _lanes(range(LANES)), widths)

    def _call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return self._builder.call(cgutils.get_or_insert_function(self._builder.module, kind, name), arguments)

    def _place(self, pointer: ir.Value, offset: ir.Value) -> ir.Value:
        return self._builder.bitcast(self._builder.gep(pointer, [offset]), _VECTOR.as_pointer())

    def spread(self, value: ir.Value) -> ir.Value:
        empty = ir.Constant(ir.VectorType(value.type, LANES), None)
        first = self._builder.insert_element(empty, value, _LANE(0))
        return self._builder.shuffle_vector(first, empty, _lanes([0] * LANES))

    def multiply_add(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self._call(f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, c)

    def total(self, vector: ir.Value) -> ir.Value:
        """The sum of the lanes, by halves, so that its order is fixed."""
        width = LANES
        while width := width // 2:
            upper = self._builder.shuffle_vector(
                vector, vector, _lanes(lane ^ width for lane in range(LANES))
            )
            vector = self._builder.fadd(vector, upper)
        return self._builder.extract_element(vector, _LANE(0))

    def prefetch(self, pointer: ir.Value, offset: ir.Value) -> None:
        reading, nearest_cache, data = _LANE(0), _LANE(3), _LANE(1)
        self._call(
            "llvm.prefetch.p0", ir.VoidType(), self._place(pointer, offset), reading, nearest_cache, data
        )

    def load(self, pointer: ir.Value, offset: ir.Value) -> ir.Value:
        place = self._place(pointer, offset)
        if self._mask is None:
            return self._builder.load(place, align=4)
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return self._call(name, _VECTOR, place, _LANE(4), self._mask, _VECTOR(None))

    def store(self, value: ir.Value, pointer: ir.Value, offset: ir.Value) -> None:
        place = self._place(pointer, offset)
        if self._mask is None:
            self._builder.store(value, place, align=4)
        else:
            self._call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, place, _LANE(4), self._mask)


def _intrinsic(count: int, emit: Callable[..., None]) -> Any:
    """A function of `count` whole numbers, whose body `emit` writes."""
    signature = types.void(types.UniTuple(types.int64, count))

    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        emit(builder, *cgutils.unpack_tuple(builder, arguments[0]))
        return context.get_dummy_value()

    return intrinsic(lambda context, arguments: (signature, generate))


def product_tile(rows: int, vectors: int, ragged: bool = False) -> Any:
    """c = bias + a b, for `rows` rows and `vectors` registers of columns. A bias at address 0 is none.

    A `ragged` tile touches only `height` rows and `width` columns.
    """

    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        a, b, bias, c = (builder.inttoptr(each, _FLOAT.as_pointer()) for each in arguments[:4])
        a_row, a_column, stride, depth, height, width = arguments[4:]
        emitter = _Vectors(builder, width if ragged else None)
        columns = [_INDEX(each * LANES) for each in range(vectors)]
        numbers = [_INDEX(each) for each in range(rows)]
        if ragged:
            # Rows past the end repeat the first.
            numbers = [builder.select(builder.icmp_signed("<", n, height), n, _INDEX(0)) for n in numbers]
        sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns] for _ in numbers]
        with builder.if_then(builder.icmp_signed("==", arguments[2], _INDEX(ADD_TO_RESULT))):
            for number, row in zip(numbers, sums, strict=True):
                for total, column in zip(row, columns, strict=True):
                    builder.store(emitter.load(c, builder.add(builder.mul(number, stride), column)), total)
        with builder.if_then(builder.icmp_signed(">", arguments[2], _INDEX(0))):
            for row in sums:
                for total, column in zip(row, columns, strict=True):
                    builder.store(emitter.load(bias, column), total)
        with cgutils.for_range(builder, depth) as loop:
            left = builder.gep(a, [builder.mul(loop.index, a_column)])
            right = builder.gep(b, [builder.mul(loop.index, stride)])
            # A transposed left factor is read with a stride that the processor does not foresee.
            emitter.prefetch(left, builder.mul(_INDEX(8), a_column))
            factors = [emitter.load(right, column) for column in columns]
            for number, row in zip(numbers, sums, strict=True):
                scale = emitter.spread(builder.load(builder.gep(left, [builder.mul(number, a_row)])))
                for total, factor in zip(row, factors, strict=True):
                    builder.store(emitter.multiply_add(scale, factor, builder.load(total)), total)
        for number, row in zip(numbers, sums, strict=True):
            for total, column in zip(row, columns, strict=True):
                emitter.store(builder.load(total), c, builder.add(builder.mul(number, stride), column))

    return _intrinsic(10, emit)


def thin_row(outputs: int) -> Any:
    """One row of a layer with so few outputs that they would fill few lanes, so its inputs fill them.

    It takes the addresses of the row, of the weights with their biases, and of the result; then the depth.
    """

    def emit(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
        x, weights, y = (builder.inttoptr(each, _FLOAT.as_pointer()) for each in arguments[:3])
        depth, whole = arguments[3], _Vectors(builder)
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(outputs)]
        # The weights of a register of inputs fill `outputs` registers, whose lanes are numbered here.
        places = [range(part * LANES, (part + 1) * LANES) for part in range(outputs)]

        def add_products(first: ir.Value, width: ir.Value | None) -> None:
            inputs = _Vectors(builder, width).load(x, first)
            for total, lanes in zip(sums, places, strict=True):
                start = _INDEX(lanes.start)
                left = None if width is None else builder.sub(builder.mul(width, _INDEX(outputs)), start)
                offset = builder.add(builder.mul(first, _INDEX(outputs)), start)
                repeated = builder.shuffle_vector(inputs, inputs, _lanes(lane // outputs for lane in lanes))
                factor = _Vectors(builder, left).load(weights, offset)
                builder.store(whole.multiply_add(repeated, factor, builder.load(total)), total)

        with cgutils.for_range(builder, builder.udiv(depth, _INDEX(LANES))) as loop:
            add_products(builder.mul(loop.index, _INDEX(LANES)), None)
        rest = builder.urem(depth, _INDEX(LANES))
        with builder.if_then(builder.icmp_signed(">", rest, _INDEX(0))):
            add_products(builder.sub(depth, rest), rest)

        biases = builder.gep(weights, [builder.mul(depth, _INDEX(outputs))])
        for output in range(outputs):
            parts = []
            for total, lanes in zip(sums, places, strict=True):
                own = _lanes(lane % LANES if lane % outputs == output else LANES for lane in lanes)
                parts.append(builder.shuffle_vector(builder.load(total), _VECTOR(None), own))
            bias = builder.load(builder.gep(biases, [_INDEX(output)]))
            result = builder.fadd(whole.total(reduce(builder.fadd, parts)), bias)
            builder.store(result, builder.gep(y, [_INDEX(output)]))

    return _intrinsic(4, emit)


def _emit_transpose(builder: ir.IRBuilder, *arguments: ir.Value) -> None:
    """Interleaving the two halves of a square's rows, once for each bit of its side, transposes it."""
    source, target = (builder.inttoptr(each, _FLOAT.as_pointer()) for each in arguments[:2])
    emitter, half = _Vectors(builder), LANES // 2
    rows = [emitter.load(source, builder.mul(_INDEX(row), arguments[2])) for row in range(LANES)]
    orders = [_lanes(first + i // 2 + i % 2 * LANES for i in range(LANES)) for first in (0, half)]
    for _ in range(half.bit_length()):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in orders
        ]
    for number, row in enumerate(rows):
        emitter.store(row, target, builder.mul(_INDEX(number), arguments[3]))


transpose_tile = _intrinsic(4, _emit_transpose)
"""Takes the addresses of a square of `LANES` and of its transpose, and then their strides."""
