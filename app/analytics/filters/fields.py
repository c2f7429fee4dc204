"""A run's values by name, for filters, sorting and columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any, Literal

import msgspec

from rlboard.app.index.runs import TITLES, Run
from rlboard.errors import InvalidInput
from rlboard.nested import flatten
from rlboard.queries import SCORES
from rlboard.spec.algorithms import all_algorithms
from rlboard.spec.unstored import unstored_defaults
from rlboard.spec.validation import unknown

FIELDS = tuple(TITLES)
SECTIONS = ("params", "env_kwargs", "evaluation")
_MOST_VALUES = 30

Kind = Literal["field", "score", "parameter"]


@dataclass(frozen=True)
class Field:
    """A field, score or parameter, and how to get it from a run."""

    name: str
    """Its shortest name: `gamma` for `params.gamma`, and `final` for `scores.final`."""
    kind: Kind
    get: Callable[[Run], Any]


@dataclass(frozen=True)
class FieldInfo:
    """A field, score or parameter, and the values that it has among some runs."""

    name: str
    kind: Kind
    distinct: int
    """How many different values it has among the runs. A missing value does not count."""
    values: list[Any]
    """The first 30 of them, in order."""


def as_number(value: Any) -> int | float | None:
    """A number, or a text as a number, since YAML reads 1e-3 as text. None for anything else."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    if not isinstance(value, str):
        return None
    for kind in (int, float):
        try:
            return number if math.isfinite(number := kind(value)) else None
        except (ValueError, OverflowError):
            continue
    return None


def _nested(values: dict[str, Any], path: str) -> Any:
    """Look up a dotted path in nested dictionaries. A key may itself hold dots."""
    if path in values or "." not in path:
        return values.get(path)
    for key, inner in values.items():
        is_on_path = isinstance(inner, dict) and path.startswith(f"{key}.")
        if is_on_path and (found := _nested(inner, path[len(key) + 1 :])) is not None:
            return found
    return None


def _is_reserved(name: str) -> bool:
    section, dot, _ = name.partition(".")
    return name in (*FIELDS, *SCORES, "score") or bool(dot and section in (*SECTIONS, "scores"))


def _short_name(section: str, path: str) -> str:
    is_plain = section == "params" and path and not path.startswith("-") and not _is_reserved(path)
    return path if is_plain else f"{section}.{path}"


def field(name: str) -> Field:
    """The field with a name. A name that is no field or score is taken for a parameter's."""
    if name in FIELDS:
        return Field(name, "field", attrgetter(name))
    if (score := "final" if name == "score" else name.removeprefix("scores.")) in SCORES:
        return Field(score, "score", lambda run: run.scores[score])
    section, dot, path = name.partition(".")
    if not (dot and section in SECTIONS):
        section, path = "params", name
    return Field(_short_name(section, path), "parameter", lambda run: _parameter(run, section, path))


def _parameter(run: Run, section: str, path: str) -> Any:
    value = _nested(getattr(run, section), path)
    if value is None and section == "params" and run.can.train:
        return unstored_defaults(run.algorithm, run.model).get(path)
    return value


@cache
def _trainable_params() -> frozenset[str]:
    kinds = (entry.params_for(model) for entry in all_algorithms().values() for model in entry.models)
    return frozenset(name for kind in kinds for name in kind.model_fields)


def known_field(name: str, runs: Sequence[Run], within: str) -> Field:
    """Like `field`, but refuse a parameter that no run or algorithm has, unless its section is given."""
    found, (section, dot, _) = field(name), name.partition(".")
    if found.kind != "parameter" or (dot and section in SECTIONS):
        return found
    if any(found.get(run) is not None or name in run.params for run in runs) or name in _trainable_params():
        return found
    names = {*FIELDS, *SCORES, *_trainable_params(), *_parameters(runs)}
    raise InvalidInput(within, unknown("field", name, names))


def _parameters(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """The values of each parameter among the runs, by its name."""
    named: dict[str, list[Any]] = {}
    for section in SECTIONS:
        found: dict[str, list[Any]] = {}
        # Seeds share their settings, so that far fewer have to be looked into.
        for values in {msgspec.json.encode(own): own for own in map(attrgetter(section), runs)}.values():
            for path, value in flatten(values):
                if value is not None:
                    found.setdefault(path, []).append(value)
        named |= {_short_name(section, path): found[path] for path in sorted(found)}
    return named


def _describe(name: str, kind: Kind, values: Iterable[Any]) -> FieldInfo:
    values = list(values)
    try:
        lists, distinct = {}, set(values)
    except TypeError:
        lists = {str(value): value for value in values if isinstance(value, list)}
        distinct = {value for value in values if not isinstance(value, list)}
    distinct -= {None, ""}
    texts = {value for value in distinct if isinstance(value, str)}
    ordered = [*sorted(distinct - texts), *sorted(texts), *(lists[text] for text in sorted(lists))]
    return FieldInfo(name, kind, len(ordered), ordered[:_MOST_VALUES])


def describe_fields(runs: Sequence[Run]) -> list[FieldInfo]:
    """Every field and score, and the parameters that any of the runs has."""
    columns: dict[str, Iterable[Any]] = {name: map(attrgetter(name), runs) for name in FIELDS}
    columns["tags"] = (tag for run in runs for tag in run.tags)
    return [
        *(_describe(name, "field", values) for name, values in columns.items()),
        *(_describe(name, "score", (run.scores[name] for run in runs)) for name in SCORES),
        *(_describe(name, "parameter", values) for name, values in _parameters(runs).items()),
    ]
