"""Running a list of bound kernels many times over, with no Python between them.

Compiling one large kernel for each algorithm, distribution and option would take minutes. Instead a `Call`
lays out the arguments of a kernel that is already compiled, and a `Repeat` makes such calls by address. So
a fused loop runs the same machine code as Python does step by step, and gives the same bits.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.compiled.trampolines import Argument, trampolines_for
from rlboard.trainer.kernels import calls
from rlboard.trainer.kernels.compiling import Doubles, Indices, bind
from rlboard.trainer.kernels.dispatcher import KERNELS

LONGEST_CALL_SECONDS = 0.05
"""A fused loop returns to Python after the turn in which this much time has passed."""

_NO_ALARMS, NOTHING_CHECKED = np.zeros(0, np.int64), np.zeros(0)


def int_cell() -> Indices:
    """Room for one number that changes between calls."""
    return np.zeros(1, np.int64)


def float_cell() -> Doubles:
    return np.zeros(1)


def _words(value: Any, kind: Any) -> list[tuple[int, bool]]:
    """An argument as numba passes it, and for each word whether it is the address of a cell."""
    if isinstance(kind, numba.types.UniTuple):
        return [word for each in value for word in _words(each, kind.dtype)]
    if isinstance(kind, numba.types.Array):
        if numba.typeof(value) != kind:
            raise TypeError(f"an argument should be {kind}")
        fields = (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        return [(field, False) for field in fields]
    dtype = np.float64 if kind == numba.float64 else np.int64
    if not isinstance(value, np.ndarray):
        return [(np.array(value, dtype).view(np.int64).item(), False)]
    if value.dtype != dtype or value.size != 1:
        raise TypeError(f"a cell should hold one {kind}")
    return [(value.ctypes.data, True)]


class Call:
    """A call of a kernel that `bind` has bound, which a `Repeat` can make.

    Each of the `rest` of its arguments is a number, or a cell that is read at every call. Its result is
    written to the array `into`, which may be such a cell.
    """

    def __init__(self, bound: Callable[..., Any], *rest: Any, into: NDArray[Any] | None = None) -> None:
        assert isinstance(bound, partial)
        results = (result for kernel in KERNELS for result in kernel.overloads.values())
        compiled = next(result for result in results if result.entry_point is bound.func)
        returned, kinds = compiled.signature.return_type, compiled.signature.args
        kind, count = (returned.dtype, len(returned)) if hasattr(returned, "dtype") else (returned, 1)
        if into is None:
            into = np.zeros(count, np.int64)
        elif (into.dtype.name, into.shape, into.flags.c_contiguous) != (str(kind), (count,), True):
            raise TypeError(f"the result needs room for {returned}")

        arguments, exception = (*bound.args, *rest), int_cell()
        words = [(into.ctypes.data, False), (exception.ctypes.data, False)]
        words += [word for pair in zip(arguments, kinds, strict=True) for word in _words(*pair)]
        values, in_cells = zip(*words, strict=True)
        native = compiled.target_context.call_conv.get_function_type(returned, kinds).args
        names = ("i64" if each.is_pointer else str(each) for each in native)
        self.layout = tuple(Argument(*pair) for pair in zip(names, in_cells, strict=True))
        function = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self.frame = np.array([0, function, *values], np.int64)
        """As `trampolines.py` describes it. A `Repeat` fills in the first word."""
        self._kept_alive = (bound, arguments, into, exception)


class CFunctionCall(Call):
    """A call of the C function at an address, whose arguments are all 64-bit integers or addresses."""

    def __init__(self, address: int, words: Sequence[int], kept_alive: Any) -> None:
        self.layout = (Argument("i64", in_cell=False),) * len(words)
        self.frame, self._kept_alive = np.array([0, address, *words], np.int64), kept_alive


class Stopwatch:
    """Times the phases of a fused loop, and sets its `alarm` when the loop should return to Python."""

    def __init__(self, alarm: Indices, phases: Sequence[str] = ()) -> None:
        self._alarm, self._places = alarm, {phase: place for place, phase in enumerate(phases, start=3)}
        self._readings = np.zeros(3 + len(phases))
        self._lap = bind(calls.lap, self._readings)

    def lap(self, phase: str | None = None) -> Call:
        """The call that ends a phase, or with None, a stretch that is not counted."""
        return Call(self._lap, self._places[phase] if phase else 2, into=self._alarm)

    def start(self) -> None:
        now, readings = time.clock_gettime(time.CLOCK_MONOTONIC), self._readings
        readings.fill(0)
        readings[calls.LAST_READING], readings[calls.DEADLINE] = now, now + LONGEST_CALL_SECONDS

    def add_to(self, seconds: dict[str, float]) -> None:
        for phase, place in self._places.items():
            seconds[phase] += self._readings.item(place)


class Repeat:
    """`run(start, end)` makes the calls for each turn in that range, and returns the first turn not taken.

    The cell `turn` holds the turn's number. It stops early after a turn that has set one of the `alarms`,
    or made a number in `checked` infinite or NaN.
    """

    def __init__(
        self,
        steps: Sequence[Call],
        turn: Indices,
        alarms: Indices = _NO_ALARMS,
        checked: Doubles = NOTHING_CHECKED,
    ) -> None:
        for call, address in zip(steps, trampolines_for([call.layout for call in steps]), strict=True):
            call.frame[0] = address
        frames = np.array([call.frame.ctypes.data for call in steps], np.int64)
        self.run: Callable[[int, int], int] = bind(calls.repeat, frames, turn, alarms, checked)
        # Whoever holds `run`, such as a `Call` of it, keeps the frames alive.
        vars(self.run)["steps"] = tuple(steps)
