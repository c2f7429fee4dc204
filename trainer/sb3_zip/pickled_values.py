"""Arrays and spaces, rebuilt from the opcodes of their pickles. Nothing that a pickle names is called."""

import re
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from rlboard.pickle_opcodes import Call

_NUMERIC_DTYPE = re.compile(r"[biuf][1248]")


def _dtype_of(call: Call) -> np.dtype[Any]:
    kind, byte_order = call.args[0], call.state[1]
    if not _NUMERIC_DTYPE.fullmatch(kind) or byte_order not in ("<", ">", "|", "="):
        raise ValueError("an array holds something other than numbers")
    return np.dtype(byte_order + kind)


def array_of(value: Any) -> NDArray[Any]:
    """A pickled NumPy array or scalar, or a plain number, as an array. Raises `ValueError` for the rest."""
    if isinstance(value, int | float):
        return np.array(value)
    if not isinstance(value, Call):
        raise ValueError("an array is missing")
    match value.name, value.args, value.state:
        case "scalar", (Call() as dtype, bytes() as data), _:
            shape, is_fortran = (), False
        case "_frombuffer", (bytes() | bytearray() as data, Call() as dtype, shape, "C" | "F" as order), _:
            is_fortran = order == "F"
        case "_frombuffer", (bytes() | bytearray() as data, Call() as dtype, shape, "K", axes), _:
            return np.frombuffer(data, _dtype_of(dtype)).reshape(shape).transpose(axes)
        case "_reconstruct", _, (_, shape, Call() as dtype, is_fortran, bytes() as data):
            pass
        case _:
            raise ValueError("an array is stored in an unknown way")
    return np.frombuffer(data, _dtype_of(dtype)).reshape(shape, order="F" if is_fortran else "C")


def items_of(value: Any) -> dict[Any, Any] | None:
    """The items of a pickled `dict` or `OrderedDict`, or None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, Call) and value.name == "OrderedDict":
        return dict(value.items)
    return None


def space_of(call: Call, within_dict: bool = False) -> Space[Any]:
    """A pickled space of Gymnasium or of the old Gym, of a kind that Stable-Baselines3 takes."""
    state = call.state
    match call.name:
        case "Box":
            low, high = array_of(state["low"]), array_of(state["high"])
            return spaces.Box(low, high, dtype=_dtype_of(state["dtype"]).type)
        case "Discrete":
            return spaces.Discrete(int(array_of(state["n"])), start=int(array_of(state.get("start", 0))))
        case "MultiDiscrete":
            start = array_of(state["start"]) if "start" in state else None
            return spaces.MultiDiscrete(array_of(state["nvec"]), start=start)
        case "MultiBinary":
            sizes = state["n"] if isinstance(state["n"], tuple | list) else [state["n"]]
            return spaces.MultiBinary([int(array_of(size)) for size in sizes])
        case "Dict" if not within_dict:
            parts = items_of(state["spaces"]) or {}
            return spaces.Dict([(key, space_of(part, within_dict=True)) for key, part in parts.items()])
    raise ValueError(f"it is a {call.name[:50]}, which cannot be read")
