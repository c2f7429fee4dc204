"""The values that a request may give a script, and how each is written on its command line."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from rlboard.numeric import to_number
from rlboard.spec.written_numbers import is_ambiguous

Scalar = bool | int | float | str
Value = Scalar | list[Scalar]

LONGEST_TEXT = 1000
LONGEST_LIST = 100
LARGEST_WHOLE = 2**63 - 1

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
_LEAVES_THE_FOLDER = re.compile(r"^[/\\~]|^file:|(^|[/\\])\.\.([/\\]|$)", re.IGNORECASE)


def type_name(default: Value) -> str:
    """The type of a parameter with this default, in a message's words."""
    if isinstance(default, list):
        return f"a list of 1 to {LONGEST_LIST} values, each {type_name(default[0])}"
    return _TYPE_NAMES[type(default)]


def why_no_default(value: object) -> str | None:
    """Why a value from the file cannot be a parameter's default, or None if it can."""
    items = value if isinstance(value, list) else [value]
    if not all(type(item) in _TYPE_NAMES for item in items):
        return "should be true, false, a number, text, or a list of those"
    if len({type(item) for item in items}) != 1:
        return "should have at least one item, and all of one type, since that becomes the parameter's type"
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        return "should be a finite number"
    return "should not hold a NUL character" if any("\0" in str(item) for item in items) else None


def why_unsafe(text: str) -> str | None:
    """Why a request's text may not go on a command line, or None if it may."""
    if len(text) > LONGEST_TEXT:
        return f"should have at most {LONGEST_TEXT:,} characters"
    if any(unicodedata.category(character) in _UNPRINTABLE for character in text):
        return "should not hold a line break, a NUL or another control character"
    if text.lstrip().startswith("-"):
        return "should not start with -, since the script would take it for an option"
    if text.lstrip().startswith("@"):
        return "should not start with @, since the script may take it for a file of options"
    if _LEAVES_THE_FOLDER.search(text.strip()):
        return "should not be a path that leaves the script's folder, unless it is among the script's choices"
    return None


def _number(value: object) -> float | None:
    # A spec's file gives `1e-3` in YAML, and `100.000` in any format, as text.
    if isinstance(value, str) and ("e" in value.lower() or is_ambiguous(value)):
        value = to_number(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if isinstance(value, int) or math.isfinite(value) else None


def _scalar_like(default: Scalar, value: object) -> Scalar | None:
    if isinstance(default, bool | str):
        return value if isinstance(value, bool | str) and type(value) is type(default) else None
    number = _number(value)
    if number is None or (isinstance(number, int) and abs(number) > LARGEST_WHOLE):
        return None
    if isinstance(default, float):
        # Adding zero turns -0.0 into 0.0.
        return float(number) + 0.0
    is_whole = number == int(number) and abs(number) <= LARGEST_WHOLE and not is_ambiguous(str(value))
    return int(number) if is_whole else None


def like(default: Value, value: Any) -> Value:
    """`value` in the type of `default`. Raises `ValueError` if it has another type."""
    wrong = ValueError(f"should be {type_name(default)}")
    if not isinstance(default, list):
        if (scalar := _scalar_like(default, value)) is None:
            raise wrong
        return scalar
    if not isinstance(value, list | tuple) or not 1 <= len(value) <= LONGEST_LIST:
        raise wrong
    items = [scalar for item in value if (scalar := _scalar_like(default[0], item)) is not None]
    if len(items) < len(value):
        raise wrong
    return items


def as_argument(value: Scalar) -> str:
    """A value as a script reads it. argparse takes `-1e-05` for an option, but not `-0.00001`."""
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")
    return str(value)
