"""Converting values from other programs' files into ones that are safe to store, compare and send as JSON."""

import ast
import hashlib
import json
import math
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from rlboard.numeric import to_number
from rlboard.spec.files import MAX_CHARACTERS, MAX_VALUES
from rlboard.spec.settings import strings_in

_MAX_DEPTH = 12
_SHORT_TEXT = 100
_DIGEST = re.compile(r"\.\.\. \([0-9a-f]{12}\)")
PAST_LIMITS = (
    f"some settings are shown only as a digest, past the limits of {_MAX_DEPTH} levels, "
    f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters of texts and full names"
)
MAX_LITERAL_LENGTH = 8000
_WORDS = {"True": True, "False": False, "None": None}
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][-+]?[0-9]++)?"
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_SCALAR = re.compile(_NUMBER)
# Only what `repr` writes reaches Python's parser, which prints warnings about some other text.
_CONTAINER = re.compile(
    rf"""(?=[\[({{])(?:[\[\](){{}},: ]|(?:{_NUMBER}|True|False|None)(?![\w.])"""
    rf"""|'(?:[^'\\]|{_ESCAPE})*+'(?!')|"(?:[^"\\]|{_ESCAPE})*+"(?!"))*+"""
)


def clean_text(text: str) -> str:
    """Replace the lone surrogates that JSON escapes and undecodable file names can bring."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def parse_json(data: bytes | str) -> Any:
    """Parse JSON, which may hold NaN and Infinity. Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # Python writes NaN and Infinity, which only its own, slower parser accepts.
        return json.loads(data if isinstance(data, str) else data.decode(errors="replace"))


def sanitise(value: Any) -> Any:
    """Return a copy that holds only JSON's types.

    A digest replaces whatever is too deep or too large, as YAML's references can make a value.
    """
    budget, characters = MAX_VALUES, MAX_CHARACTERS
    long_texts: dict[int, str] = {}
    digests: dict[int, str] = {}

    def digest_of_text(text: str) -> str:
        if id(text) not in long_texts:
            long_texts[id(text)] = hashlib.sha256(ascii(text).encode()).hexdigest()[:12]
        return long_texts[id(text)]

    def digest(value: Any) -> str:
        if isinstance(value, str) and len(value) > MAX_LITERAL_LENGTH:
            return digest_of_text(value)
        if not isinstance(value, dict | list | tuple):
            return repr(value)
        if id(value) not in digests:
            # This is what a value that holds itself finds.
            digests[id(value)] = ""
            if isinstance(value, dict):
                parts = sorted(f"{key!r}: {digest(item)}" for key, item in value.items())
            else:
                parts = list(map(digest, value))
            digests[id(value)] = hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
        return digests[id(value)]

    def convert(value: Any, depth: int, name_length: int = 0) -> Any:
        nonlocal budget, characters
        budget -= 1
        match value:
            case None | bool():
                return value
            case int():
                return value if abs(value) < 2**63 else hex(value)
            case float():
                return value if math.isfinite(value) else str(value)
            case set():
                return sorted(clean_text(str(item)) for item in value)
            case dict() | list() | tuple() if depth >= _MAX_DEPTH or budget < 0:
                return f"... ({digest(value)})"
            case dict():
                # Tables and labels repeat a section's name before that of each setting in it.
                if name_length * len(value) > max(characters, 0):
                    return f"... ({digest(value)})"
                characters -= name_length * len(value)
                named = ((str(convert(key, _MAX_DEPTH)), item) for key, item in value.items())
                return {name: convert(item, depth + 1, name_length + len(name)) for name, item in named}
            case str() if len(value) > _SHORT_TEXT:
                characters -= len(value)
                if characters < 0:
                    return f"... ({digest_of_text(value)})"
            case list() | tuple():
                return [convert(item, depth + 1) for item in value]
        return clean_text(str(value))

    return convert(value, 0)


def is_abridged(value: Any) -> bool:
    """Whether `sanitise` has replaced some of the value with a digest."""
    return any(map(_DIGEST.fullmatch, strings_in(value)))


def to_text(value: Any) -> str | None:
    """Return a sanitised value as text, or None if it is None or empty."""
    if value is None or value == "":
        return None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def to_int(value: Any) -> int | None:
    """Return the value as an integer, or None unless it is a whole number."""
    if type(value) is int:
        return value
    number = to_number(value)
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**63 else None


def to_seed(value: Any) -> int | str | None:
    """Return a seed as an integer, or else as text. Many scripts use -1 for "no fixed seed": that is None."""
    number = to_int(value)
    if number is None:
        return to_text(value)
    return None if number == -1 else number


def to_time(value: Any) -> str | None:
    """Convert a timestamp or an ISO 8601 text to ISO 8601 in UTC, so that times sort as text.

    A time with no offset is taken as local.
    """
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
        else:
            moment = datetime.fromtimestamp(value, UTC)
        return moment.astimezone(UTC).isoformat(timespec="milliseconds")
    except (OverflowError, OSError, TypeError, ValueError):
        return None


def to_literal(text: str) -> Any:
    """Undo `str(value)` for a number, a boolean, None or a container. Any other text is returned as it is."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > MAX_LITERAL_LENGTH:
        return text
    try:
        if number := _SCALAR.fullmatch(text):
            return sanitise(float(text) if any(number.groups()) else int(text))
        if _CONTAINER.fullmatch(text):
            tree = ast.parse(text, mode="eval")
            # A set has no order that would be the same at the next reading.
            if not any(isinstance(node, ast.Set) for node in ast.walk(tree)):
                return sanitise(ast.literal_eval(tree))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    return text
