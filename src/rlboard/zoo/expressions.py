"""Reading the Python expressions in the Zoo's entries, such as `dict(net_arch=[64] * 2)`, as data.

The Zoo gives them to `eval`. Here they are only parsed, and no name is ever looked up.
"""

import ast
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MAX_CHARACTERS = 10_000
_MAX_DEPTH = 12
_MAX_REPEATED = 64
_LARGEST_OPERAND = 1e18
_LARGEST_EXPONENT = 64
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True, repr=False)
class Code:
    """What is not a plain value, as it was written: a name such as `nn.ReLU`, or a call."""

    text: str

    def __repr__(self) -> str:
        return self.text


def read_expression(text: str) -> Any:
    """The value of an expression. Each part that is not plain data is a `Code`, and so is bad syntax."""
    if len(text) > MAX_CHARACTERS:
        return Code(f"an expression of more than {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(text.strip(), mode="eval").body, 0)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Code(" ".join(text.split()))


def _value(node: ast.expr, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise RecursionError
    value: Any = NotImplemented
    match node:
        case ast.Constant(int(number)) if _is_number(number):
            value = number
        case ast.Constant(None | float() | str()):
            value = node.value
        case ast.List(items) | ast.Tuple(items):
            value = [_value(item, depth + 1) for item in items]
        case ast.UnaryOp(ast.USub(), operand):
            value = _calculate(ast.Sub(), 0, _value(operand, depth + 1))
        case ast.BinOp(left, operation, right):
            value = _calculate(operation, _value(left, depth + 1), _value(right, depth + 1))
        case ast.Dict(keys, items) if all(keys):
            names = [_value(key, depth + 1) for key in keys if key]
            value = _mapping(
                [[name, _value(item, depth + 1)] for name, item in zip(names, items, strict=True)]
            )
        case ast.Call(ast.Name("dict"), [], keywords):
            value = _mapping([[keyword.arg, _value(keyword.value, depth + 1)] for keyword in keywords])
        case ast.Call(ast.Name("dict" | "OrderedDict"), [items], []):
            value = _mapping(_value(items, depth + 1))
    return Code(ast.unparse(node)) if value is NotImplemented else value


def _mapping(pairs: Any) -> Any:
    """A dictionary from pairs of a name and a value, or `NotImplemented` if they are something else."""
    if isinstance(pairs, dict):
        return pairs
    if isinstance(pairs, list) and all(
        isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs
    ):
        return dict(pairs)
    return NotImplemented


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) <= _LARGEST_OPERAND


def _calculate(operation: ast.operator, left: Any, right: Any) -> Any:
    """Arithmetic on small numbers, and on short lists of them. Anything else is `NotImplemented`."""
    match operation, left, right:
        case (ast.Mult(), list(items), int(times)) | (ast.Mult(), int(times), list(items)):
            is_short = 0 <= times <= _MAX_REPEATED and len(items) * times <= _MAX_REPEATED
            return items * times if is_short and all(map(_is_number, items)) else NotImplemented
        case (ast.Add(), list(), list()):
            return left + right
    if type(operation) not in _ARITHMETIC or not (_is_number(left) and _is_number(right)):
        return NotImplemented
    if isinstance(operation, ast.Pow) and abs(right) > _LARGEST_EXPONENT:
        return NotImplemented
    try:
        result = _ARITHMETIC[type(operation)](left, right)
    except ArithmeticError:
        return NotImplemented
    return result if _is_number(result) else NotImplemented


def class_name(value: Any) -> str | None:
    """The last part of a class's name, such as `ReLU` for `nn.ReLU`. None if the value is no name."""
    text = value.text if isinstance(value, Code) else value
    if isinstance(text, str) and all(part.isidentifier() for part in text.strip().split(".")):
        return text.strip().rpartition(".")[2]
    return None
