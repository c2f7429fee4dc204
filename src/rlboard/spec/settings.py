"""Converting Python values, such as a schedule or a policy class, to JSON that can be a run's settings.

Equal values give equal JSON in any process, so that seeds group. A "view" first reduces a function or an
object to a `Function` or an `Instance`. `live_view` does so for the objects of this process, and the reader
of pickles has a view of its own.
"""

import dis
import functools
import hashlib
import inspect
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from rlboard.credentials import hide_credentials, hide_in_text

MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# Variables that differ between the seeds of one configuration.
_PER_RUN_VARIABLE = re.compile(
    r"(.*_)?seed|run_(name|id|dir)|(log|out|output|save)_?(dir|path)|tensorboard_log", re.IGNORECASE
)
_MAX_TEXT_LENGTH = 100

View = Callable[[Any], Any]


@dataclass(frozen=True)
class Function:
    """A function whose name does not say what it computes, such as a lambda or a closure."""

    name: str
    code: Any
    variables: Mapping[str, Any]
    """What it takes from outside its code: its closure, globals and default arguments."""


@dataclass(frozen=True)
class Instance:
    """An object, reduced to the name of its class and its attributes."""

    name: str
    attributes: Mapping[Any, Any]
    text: str | None = None
    """Text that stands for the whole object. If it is None, the attributes are used."""


def short_digest(setting: Any) -> str:
    return hashlib.sha256(json.dumps(setting, sort_keys=True).encode()).hexdigest()[:8]


def code_view(bytecode: bytes, constants: Any, names: Any) -> dict[str, Any]:
    """Describe what code does, without the file and the line that it is on."""
    return {"bytecode": bytecode.hex(), "constants": constants, "names": names}


def strings_in(setting: Any) -> Iterator[str]:
    """Yield every string among the values of nested dictionaries and lists."""
    if isinstance(setting, str):
        yield setting
    elif isinstance(setting, dict | list):
        for item in setting.values() if isinstance(setting, dict) else setting:
            yield from strings_in(item)


def _label(name: str, values: dict[str, Any], code: Any = None) -> str:
    """Make a label such as `Noise(sigma=0.1) #1a2b3c4d`.

    Only numbers are shown. Text may be a credential, so it goes into the digest alone.
    """
    numbers = {key: value for key, value in sorted(values.items()) if isinstance(value, int | float)}
    if numbers:
        name += f"({', '.join(f'{key}={value}' for key, value in numbers.items())})"
    return name if code is None and numbers == values else f"{name} #{short_digest([code, values])}"


class _Describer:
    def __init__(self, view: View) -> None:
        self._view = view
        self._enclosing: set[int] = set()

    def describe(self, value: Any, used: frozenset[str] = frozenset()) -> Any:
        """Convert a value.

        `used` holds the names and strings in the code of the function that refers to it.
        """
        if id(value) in self._enclosing:
            return "..."
        self._enclosing.add(id(value))
        try:
            return self._describe_view(self._view(value), used)
        finally:
            self._enclosing.remove(id(value))

    def _describe_view(self, value: Any, used: frozenset[str]) -> Any:
        if used and isinstance(value, Mapping | Instance):
            # `lambda p: args.lr * p` depends on args.lr, and not on the rest of args.
            items = value.attributes if isinstance(value, Instance) else value
            if wanted := {key: items[key] for key in items if key in used}:
                return self._variables(wanted, used)
        match value:
            case Function():
                code = self.describe(value.code)
                name = "lambda" if value.name.endswith("<lambda>") else value.name
                return _label(name, self._variables(value.variables, frozenset(strings_in(code))), code)
            case Instance():
                return value.text or _label(value.name, self._variables(value.attributes))
            case Mapping() if used:
                return self._variables(value, used)
            case Mapping():
                return {self._key(key): self.describe(item) for key, item in value.items()}
            case list() | tuple():
                return [self.describe(item, used) for item in value]
            case set() | frozenset():
                return sorted((self.describe(item) for item in value), key=repr)
            case float() if not math.isfinite(value):
                return str(value)
        return value

    def _key(self, key: Any) -> str:
        return str(key if isinstance(key, str | tuple) else self.describe(key))

    def _variables(self, values: Mapping[Any, Any], used: frozenset[str] = frozenset()) -> dict[str, Any]:
        named = {self._key(key): value for key, value in values.items()}
        kept = [name for name in named if not _PER_RUN_VARIABLE.fullmatch(name)]
        return hide_credentials({name: self.describe(named[name], used) for name in kept})


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _function(function: FunctionType, **bound: Any) -> Function:
    code, namespace = function.__code__, function.__globals__
    variables = {name: namespace[name] for name in _global_names(code) if name in namespace}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # A cell is empty until its variable is assigned.
        with suppress(ValueError):
            variables[name] = cell.cell_contents
    arguments = code.co_varnames[: code.co_argcount]
    variables |= dict(zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False))
    return Function(function.__qualname__, code, variables | (function.__kwdefaults__ or {}) | bound)


def _partial(partial: functools.partial[Any]) -> Instance:
    try:
        arguments = dict(inspect.signature(partial.func).bind_partial(*partial.args).arguments)
    except (TypeError, ValueError):
        arguments = {"args": partial.args}
    name = getattr(partial.func, "__name__", "partial")
    return Instance(name, {"__func__": partial.func} | arguments | partial.keywords)


def _is_simple(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_simple, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_simple, value))
    return isinstance(value, bool | int | float | str | None) or callable(value) or hasattr(value, "tolist")


def _callable(value: Any) -> Function | Instance:
    if isinstance(value, FunctionType) and "<" in value.__qualname__:
        return _function(value)
    if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
        return _function(value.__func__, self=value.__self__)
    if isinstance(value, functools.partial):
        return _partial(value)
    name, attributes = type(value).__qualname__, getattr(value, "__dict__", {})
    if hasattr(value, "__qualname__"):
        return Instance(name, attributes, value.__qualname__)
    if repr(value) == object.__repr__(value):
        return Instance(name, {key: item for key, item in attributes.items() if _is_simple(item)})
    text = hide_in_text(MEMORY_ADDRESS.sub("", repr(value))).removesuffix("()")
    return Instance(
        name, attributes, text if len(text) <= _MAX_TEXT_LENGTH else f"{name} #{short_digest(text)}"
    )


def live_view(value: Any) -> Any:
    """Reduce an object of this process to a container, a scalar, a `Function` or an `Instance`."""
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        return value
    if isinstance(value, CodeType):
        return code_view(value.co_code, value.co_consts, value.co_names)
    if isinstance(value, ModuleType):
        return Instance("module", vars(value), value.__name__)
    if callable(value):
        return _callable(value)
    if hasattr(value, "tolist"):
        return live_view(value.tolist())
    if isinstance(value, bool | int | float | str | None):
        return value
    return Instance(
        type(value).__qualname__, getattr(value, "__dict__", {}), MEMORY_ADDRESS.sub("", str(value))
    )


def as_setting(value: Any, view: View = live_view) -> Any:
    """Convert a value to JSON.

    A class or a module-level function is identified by its name, and any other function by what it computes.
    """
    return _Describer(view).describe(value)
