"""A script's parameters as JSON schemas, in the form in which the catalogue has every algorithm's."""

from typing import Any

from rlboard.credentials import hide_credentials
from rlboard.scripts.script import Script
from rlboard.scripts.values import Value

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


def _schema(script: Script, name: str, default: Value) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _JSON_TYPES[type(default)], "default": hide_credentials(default, name)}
    if isinstance(default, list):
        schema["items"] = {"type": _JSON_TYPES[type(default[0])]}
    if name in script.choices:
        schema["enum"] = [hide_credentials(choice, name) for choice in script.choices[name]]
    return schema


def param_schemas(script: Script) -> dict[str, dict[str, Any]]:
    """Each parameter's type, default and choices."""
    return {name: _schema(script, name, default) for name, default in script.params.items()}
