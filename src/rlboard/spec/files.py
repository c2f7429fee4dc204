"""Reading a spec from a JSON, YAML or TOML file."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from rlboard.errors import InvalidInput
from rlboard.text import decode_text

_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": yaml.safe_load,
    ".yml": yaml.safe_load,
}


def read_spec(path: Path) -> dict[str, Any]:
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise InvalidInput(str(path), f"a spec's name should end in one of {', '.join(_PARSERS)}")
    try:
        spec = parse(decode_text(path.read_bytes()))
    except OSError as error:
        raise InvalidInput(str(path), error.strerror or str(error)) from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise InvalidInput(str(path), f"is not valid {path.suffix[1:].upper()}: {cause}") from error
    if not isinstance(spec, dict):
        raise InvalidInput(str(path), "should hold one object, with at least env and algorithm")
    return spec
