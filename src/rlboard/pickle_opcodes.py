"""Reading what a pickle says without loading it: no name in it is imported, and nothing is called.

`disassemble` follows the opcodes, and puts a `Name` or a `Call` wherever unpickling would import or call.
"""

import pickletools
import re
from dataclasses import dataclass, field
from typing import Any

_MAX_OPCODES = 2_000_000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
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


def as_text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError("a name is not text")
    return name


def hashable(key: Any) -> Any:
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
                target[hashable(key)] = value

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
                stack.append(Name(*map(as_text, self._take(2))))
            case "REDUCE" | "NEWOBJ":
                self._call(*self._take(2))
            case "NEWOBJ_EX":
                maker, args, kwargs = self._take(3)
                self._call(maker, (*args, kwargs))
            case "BINPERSID":
                # How torch names the storage of a tensor.
                stack.append(Call(Name("pickle", "persistent_load"), stack.pop()))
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
