"""Reading a spec from a JSON, YAML or TOML file."""

import json
import sys
import tomllib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from rlboard.errors import InvalidInput
from rlboard.spec.written_numbers import is_ambiguous, parse_float, resolve_ambiguous
from rlboard.text import decode_text

MAX_SPEC_BYTES = 1 << 20
MAX_YAML_SPEC_BYTES = 256 << 10
MAX_VALUES = 100_000
MAX_CHARACTERS = 5_000_000
"""The limit on a document's strings and full key names together, such as `env_kwargs.map.size`."""
_TOO_MANY = f"it has more than the limit of {MAX_VALUES:,} values, with each alias counted in full"
_DEEPEST_COUNTED = 1000
_QUICK_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE = "tag:yaml.org,2002:merge"


class _TooLarge(ValueError):
    pass


def _check_merges(root: yaml.Node) -> None:
    """Refuse a document whose merges are too large.

    PyYAML copies the entries that `<<` merges, so a few lines can ask for billions of them.
    """
    entries: dict[yaml.Node, int] = {}
    total = 0

    def count(node: yaml.Node) -> int:
        """The entries that merging this node would add."""
        nonlocal total
        if node not in entries:
            entries[node] = 0
            if isinstance(node, yaml.SequenceNode):
                entries[node] = sum(map(count, node.value))
            elif isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    count(key)
                    merged = count(value)
                    entries[node] += merged if key.tag == _MERGE else 1
                total += entries[node]
                if total > MAX_VALUES:
                    raise _TooLarge(_TOO_MANY)
        return entries[node]

    count(root)


def load_yaml(text: str, loader_class: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """Parse YAML safely. A `ValueError` gives the position but not the line, which may hold a credential."""
    try:
        loader = loader_class(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check_merges(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(", ".join(filter(None, (error.context, error.problem))) + place) from error
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def check_size(spec: Any) -> None:
    """Refuse a spec with too many values or characters. It stops at the limit, however large its aliases."""
    pending: list[tuple[Any, int]] = [(spec, 0)]
    values, characters = 1, 0
    while pending:
        value, name_length = pending.pop()
        characters += name_length + (len(value) if isinstance(value, str | bytes) else 0)
        if isinstance(value, dict):
            values += len(value)
            pending += [(item, name_length + len(str(key))) for key, item in value.items()]
        elif isinstance(value, list | tuple | set):
            values += len(value)
            pending += [(item, name_length) for item in value]
        if values > MAX_VALUES:
            raise _TooLarge(_TOO_MANY)
        if characters > MAX_CHARACTERS:
            raise _TooLarge(f"its texts and full names pass the limit of {MAX_CHARACTERS:,} characters")


class _SpecLoader(yaml.SafeLoader):
    def construct_float(self, node: yaml.ScalarNode) -> float | str:
        text = self.construct_scalar(node)
        return parse_float(text) if is_ambiguous(text) else self.construct_yaml_float(node)


_SpecLoader.add_constructor("tag:yaml.org,2002:float", _SpecLoader.construct_float)


def count_written_values(text: str) -> None:
    """Refuse YAML with too many values before it is built. Other faults are left to the loader.

    libyaml counts in a tenth of a second what takes seconds to build.
    """
    values = 0.0
    weights = [1.0]
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, _QUICK_LOADER):
            if isinstance(event, yaml.NodeEvent):
                values += weights[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                # A key and its value are one entry.
                weights.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1.0)
            elif isinstance(event, yaml.CollectionEndEvent):
                weights.pop()
            if values > MAX_VALUES:
                raise _TooLarge(_TOO_MANY)
            if len(weights) > _DEEPEST_COUNTED:
                return


def _parse_yaml(text: str) -> Any:
    count_written_values(text)
    return load_yaml(text, _SpecLoader)


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": partial(json.loads, parse_float=parse_float),
    ".toml": partial(tomllib.loads, parse_float=parse_float),
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}


def read_spec(path: Path) -> dict[str, Any]:
    """Read a spec file, in the format that its suffix names, or with `-` JSON from standard input.

    The fields are not validated here.
    """
    is_piped = str(path) == "-"
    name, suffix = ("standard input", ".json") if is_piped else (str(path), path.suffix.lower())
    parse = _PARSERS.get(suffix)
    if parse is None:
        raise InvalidInput(name, f"a spec's name should end in one of {', '.join(_PARSERS)}")
    limit = MAX_YAML_SPEC_BYTES if parse is _parse_yaml else MAX_SPEC_BYTES
    try:
        with nullcontext(sys.stdin.buffer) if is_piped else path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise _TooLarge(f"it has more than the limit of {limit >> 10:,} kB")
        spec = parse(decode_text(data))
        check_size(spec)
        spec = resolve_ambiguous(spec)
    except _TooLarge as error:
        raise InvalidInput(name, f"is too large: {error}") from error
    except OSError as error:
        raise InvalidInput(name, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InvalidInput(name, f"is not valid {suffix[1:].upper()}: {cause}") from error
    if not isinstance(spec, dict):
        raise InvalidInput(name, "should hold one object, with at least env and algorithm")
    return spec
