"""Conditions on runs, such as `learning_rate>=0.001`."""

import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from rlboard.app.analytics.filters.fields import as_number, known_field
from rlboard.app.index.runs import TIMES, Run
from rlboard.errors import InvalidInput
from rlboard.spec.validation import quote

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CONDITION = re.compile(rf"({_QUOTED}\s*|[^<>=!~]+)(>=|<=|==|!=|!~|[<>=~])(.*)", re.DOTALL)
_ALTERNATIVE = re.compile(rf"(?:^|\|)(\s*{_QUOTED}\s*(?=\||$)|[^|]*)")
_ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_FORM = "should be a name, one of = != > >= < <= ~ !~, and a value, as in learning_rate>=0.001"

Test = Callable[[Any], bool]


class Condition(NamedTuple):
    """A parsed condition. `value` may hold alternatives, separated by `|`."""

    name: str
    operator: str
    value: str


def _json(text: str) -> Any:
    """Parse a text as JSON, or return it unchanged if it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return text


def _unquoted(text: str) -> str:
    return str(_json(text)) if text.startswith('"') else text


def parse_condition(text: str) -> Condition:
    found = _CONDITION.fullmatch(text.strip())
    if not found or found[3].startswith(tuple("<>=")):
        raise InvalidInput("where", f"{quote(text)} {_FORM}")
    if not (value := found[3].strip()):
        raise InvalidInput("where", f"{quote(text)} has no value; for runs that lack one, write =null")
    return Condition(_unquoted(found[1].strip()), "=" if found[2] == "==" else found[2], value)


def _equal_to(text: str) -> Test:
    wanted = _json(text)
    if text.startswith('"'):
        return lambda value: bool(value == wanted)
    if wanted is None:
        return lambda value: value is None or value == ""
    if text.lower() in ("true", "false"):
        truth = text.lower() == "true"
        return lambda value: value is truth or value == text
    if (number := as_number(text)) is not None:
        return lambda value: as_number(value) == number
    return lambda value: value in (text, wanted)


def _holding(text: str) -> Test:
    wanted = _unquoted(text).casefold()

    def test(value: Any) -> bool:
        shown = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return value is not None and wanted in shown.casefold()

    return test


def _utc(text: str) -> str | None:
    """A time in the form that a run's times have, so that they compare as text."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(timespec="milliseconds")
    return None


def _ordered(name: str, sign: str, text: str) -> Test:
    compare = _ORDERS[sign]
    if name in TIMES:
        if (moment := _utc(text)) is None:
            wanted = "a time such as 2025-03-01 or 2025-03-01T14:30"
            raise InvalidInput("where", f"{name} {sign} needs {wanted}, got {quote(text)}")
        return lambda value: value is not None and compare(value, moment)
    if (bound := as_number(text)) is None:
        raise InvalidInput("where", f"{name[:100]} {sign} needs a number, got {quote(text)}")
    return lambda value: (number := as_number(value)) is not None and compare(number, bound)


def _any_of(tests: list[Test]) -> Test:
    return tests[0] if len(tests) == 1 else lambda value: any(test(value) for test in tests)


def compile_condition(text: str, runs: Sequence[Run]) -> Callable[[Run], bool]:
    """Turn a condition into a test of a run. `runs` are all runs, which tell a parameter from a typo."""
    name, sign, value = parse_condition(text)
    field = known_field(name, runs, "where")
    if sign in _ORDERS:
        test = _ordered(field.name, sign, value)
    else:
        alternatives = [part.strip() for part in _ALTERNATIVE.findall(value)]
        if not all(alternatives) or value.startswith("|"):
            raise InvalidInput("where", f"{quote(text)} has nothing on one side of a |")
        test = _any_of([(_holding if "~" in sign else _equal_to)(part) for part in alternatives])
    negated, get = sign.startswith("!"), field.get
    if field.name == "tags":
        return lambda run: (any(map(test, run.tags)) if run.tags else test(None)) != negated
    return lambda run: test(get(run)) != negated
