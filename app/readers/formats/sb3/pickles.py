"""Reading what a pickle says without loading it: no name in it is imported, and nothing is called.

`disassemble` follows the opcodes, and puts a `Name` or a `Call` wherever unpickling would import or call.
"""

import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlboard.spec.settings import Function, Instance, as_setting, code_view, short_digest

_MAX_OPCODES = 2_000_000
_MAX_VALUES = 200_000
_MAX_ARRAY_SIZE = 1000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
_NUMERIC_DTYPE = re.compile(r"[biuf][1248]")
# What Python and cloudpickle keep in a class beside its methods and constants.
_CLASS_BOOKKEEPING = re.compile(
    r"_abc_impl|__(doc|module|annotations|annotate_func|slotnames|firstlineno|static_attributes)__"
)
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, StopIteration, TypeError)
"""The errors that come from a pickle that holds something other than its opcodes and names promise."""


@dataclass(frozen=True)
class Name:
    """A class or a function that would be imported."""

    module: str
    name: str


@dataclass(eq=False)
class Call:
    """An object that would be made by calling `maker`, and then be given its state and its items."""

    maker: Any
    args: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of its maker, which may be a class that is itself in the pickle."""
        if isinstance(self.maker, Name):
            return self.maker.name
        # As in _builtin_type("CodeType"), and _make_skeleton_class(type, "Mine", ...).
        return next((argument for argument in self.maker.args if isinstance(argument, str)), "object")


def _text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError("a name is not text")
    return name


def _hashable(key: Any) -> Any:
    """Wrap a tuple so that it hashes by identity.

    Hashing a tuple visits all of its contents, which references can multiply without bound.
    """
    return Call(Name("builtins", "tuple"), key) if isinstance(key, tuple) else key


class _StackMachine:
    """Pickle's stack machine, for protocols 2 to 5."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def _take(self, count: int | None = None) -> list[Any]:
        """Pop the last `count` values, or else all since the last mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError("the stack is empty")
        taken, self.stack[start:] = self.stack[start:], []
        return taken

    def _append(self, values: list[Any]) -> None:
        target = self.stack[-1]
        (target.items if isinstance(target, Call) else target).extend(values)

    def _set_items(self, values: list[Any]) -> None:
        target = self.stack[-1]
        for key, value in zip(values[::2], values[1::2], strict=True):
            if isinstance(target, Call):
                target.items.append((key, value))
            else:
                target[_hashable(key)] = value

    def _call(self, maker: Any, args: tuple[Any, ...]) -> None:
        if isinstance(maker, Name) and maker.name in ("_function_setstate", "_class_setstate"):
            args[0].state = args[1]
        self.stack.append(Call(maker, args))

    def follow(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._take()
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_SET":
                stack.append(Call(Name("builtins", "set")))
            case "FROZENSET":
                stack.append(Call(Name("builtins", "set"), items=self._take()))
            case "TUPLE":
                stack.append(tuple(self._take()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._take(int(opcode[-1]))))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                self._append(self._take(1 if opcode == "APPEND" else None))
            case "SETITEM" | "SETITEMS":
                self._set_items(self._take(2 if opcode == "SETITEM" else None))
            case "GLOBAL":
                stack.append(Name(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(Name(*map(_text, self._take(2))))
            case "REDUCE" | "NEWOBJ":
                self._call(*self._take(2))
            case "NEWOBJ_EX":
                maker, args, kwargs = self._take(3)
                self._call(maker, (*args, kwargs))
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if _LITERAL.fullmatch(opcode):
                stack.append(argument)
            case _:
                raise ValueError(f"its pickle uses {opcode}, which is not read")


def disassemble(pickled: bytes) -> Any:
    """Return a pickle's contents: plain values and containers as they are, the rest as `Name` and `Call`.

    Raises `ValueError`.
    """
    machine = _StackMachine()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(pickled)):
            if count > _MAX_OPCODES:
                raise ValueError(f"its pickle has more than {_MAX_OPCODES:,} opcodes")
            machine.follow(opcode.name, argument)
        return machine.stack.pop()
    except MALFORMED as error:
        raise ValueError("its pickle is damaged") from error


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
    return Function(_text(slots["__qualname__"]), code, variables | (slots["__kwdefaults__"] or {}))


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
            return set(map(_hashable, call.items))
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
            return Instance(_text(name), members | {"__bases__": bases})
        case "_make_skeleton_enum":
            return Instance(_text(call.args[1]), call.args[3])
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
