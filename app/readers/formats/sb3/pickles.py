"""Functions, arrays and other objects in a disassembled pickle, as the settings of a run."""

import re
from typing import Any

import numpy as np

from rlboard.pickle_opcodes import MALFORMED, Call, Name, as_text, hashable
from rlboard.spec.settings import Function, Instance, as_setting, code_view, short_digest

_MAX_VALUES = 200_000
_MAX_ARRAY_SIZE = 1000
_NUMERIC_DTYPE = re.compile(r"[biuf][1248]")
# What Python and cloudpickle keep in a class beside its methods and constants.
_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(doc|module|annotations|annotate_func|slotnames|firstlineno|static_attributes)__"
)


def _code_parts(code: Call) -> tuple[Any, ...]:
    """Return the bytecode, constants, names and local names. Their position depends on Python's version."""
    start = next(place for place, argument in enumerate(code.args) if isinstance(argument, bytes))
    return code.args[start : start + 4]


def as_function(value: Any) -> Function | None:
    """Decode a function that cloudpickle saved by value, or return None for anything else.

    Those are lambdas, closures and the functions of the main script.
    """
    if not (isinstance(value, Call) and value.name in ("_make_function", "LambdaType", "FunctionType")):
        return None
    code, slots = value.args[0], value.state[1]
    variables = dict(slots["__globals__"])
    for name, cell in zip(code.args[-2], slots["__closure__"] or (), strict=True):
        variables[name] = cell.args[0] if cell.args else None
    arguments = _code_parts(code)[3][: code.args[0]]
    variables |= dict(zip(reversed(arguments), reversed(slots["__defaults__"] or ()), strict=False))
    return Function(as_text(slots["__qualname__"]), code, variables | (slots["__kwdefaults__"] or {}))


def _numbers(call: Call) -> Any:
    """Return the contents of a small NumPy array or scalar, and None for anything else."""
    match call.name, call.args, call.state:
        case "scalar", (Call() as dtype, bytes() as data), _:
            shape, order = (), "C"
        case "_frombuffer", (bytes() | bytearray() as data, Call() as dtype, shape, order, *_), _:
            pass
        case "_reconstruct", _, (_, shape, Call() as dtype, is_fortran, bytes() as data):
            order = "F" if is_fortran else "C"
        case _:
            return None
    kind, byte_order = dtype.args[0], dtype.state[1]
    if not _NUMERIC_DTYPE.fullmatch(kind) or byte_order not in ("<", ">", "|", "=") or not data:
        return None
    values = np.frombuffer(data, byte_order + kind)
    if values.size > _MAX_ARRAY_SIZE:
        return None
    return values.reshape(shape, order="F" if order == "F" else "C").tolist()


def _call_view(call: Call) -> Any:
    if function := as_function(call):
        return function
    if (numbers := _numbers(call)) is not None:
        return numbers
    match call.name:
        case "CodeType":
            return code_view(*_code_parts(call)[:3])
        case "set":
            return set(map(hashable, call.items))
        case "tuple":
            return call.args
        case "OrderedDict" | "defaultdict" if all(isinstance(key, str | int) for key, _ in call.items):
            return dict(call.items)
        case "partial":
            wrapped, args, keywords, _ = call.state
            return Instance("partial", {"__func__": wrapped, "__args__": args} | (keywords or {}))
        case "_make_skeleton_class":
            # Its last arguments hold a random id, which differs in every process.
            name, bases = call.args[1:3]
            members = {key: item for key, item in call.state[0].items() if not _CLASS_BOOKKEEPING.match(key)}
            return Instance(as_text(name), members | {"__bases__": bases})
        case "_make_skeleton_enum":
            return Instance(as_text(call.args[1]), call.args[3])
    attributes = dict(call.state) if isinstance(call.state, dict) else {"__state__": call.state}
    attributes |= {"__args__": call.args or None, "__items__": call.items or None}
    if isinstance(call.maker, Call):
        attributes["__class__"] = call.maker
    return Instance(call.name, {key: item for key, item in attributes.items() if item is not None})


def pickled_setting(value: Any) -> Any:
    """Convert a disassembled value to a setting that is the same for every seed, process and path."""
    budget = _MAX_VALUES

    def view(value: Any) -> Any:
        nonlocal budget
        budget -= 1 + (len(value) // 1000 if isinstance(value, str | bytes | bytearray) else 0)
        if budget < 0:
            raise ValueError(f"its pickle has more than {_MAX_VALUES:,} values")
        if isinstance(value, Name):
            return value.name
        if isinstance(value, bytes | bytearray):
            return f"bytes #{short_digest(value.hex())}"
        return _call_view(value) if isinstance(value, Call) else value

    try:
        return as_setting(value, view)
    except MALFORMED as error:
        raise ValueError("its pickle is damaged") from error
