"""Puts the docstrings of the records' fields into the OpenAPI schema, so that `/docs` shows them.

Pydantic can do that only class by class, and reads each one's source at startup. Here it is read when the
schema is first asked for.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import Any, get_args, get_type_hints


def _records_in(annotations: Iterable[Any]) -> set[type]:
    """The dataclasses that these types hold, at any depth."""
    found: set[type] = set()
    pending = list(annotations)
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        if isinstance(annotation, type) and is_dataclass(annotation) and annotation not in found:
            found.add(annotation)
            pending += get_type_hints(annotation).values()
    return found


def _docstrings(record: type) -> dict[str, str]:
    """The string that follows each field in the source of a dataclass and of its bases."""
    found = {}
    for owner in reversed(record.__mro__):
        if is_dataclass(owner):
            definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


def describe_fields(schema: dict[str, Any], responses: Iterable[Any]) -> dict[str, Any]:
    """Add a `description` to each documented field of the types in `responses`, and return the schema."""
    # Two records may have one name, so their fields tell them apart.
    components = {
        (each["title"], frozenset(each["properties"])): each["properties"]
        for each in schema["components"]["schemas"].values()
        if "properties" in each
    }
    for record in _records_in(responses):
        names = frozenset(field.name for field in fields(record))
        if properties := components.get((record.__name__, names)):
            for name, text in _docstrings(record).items():
                properties[name].setdefault("description", text)
    return schema
