"""Finding and parsing other tools' files of settings, in JSON, in YAML or as a printed `Namespace`."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from rlboard.app.readers.files import peek_text, read_text, try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.values import PAST_LIMITS, is_abridged, sanitise, to_literal
from rlboard.credentials import hide_credentials
from rlboard.naming.conventions import CONVENTIONS
from rlboard.spec.files import load_yaml

CONFIG_NAMES = (
    *("config.json", "config.yaml", "config.yml", "params.json", "args.json", "args.yaml", "args.yml"),
    *("hparams.json", "hparams.yaml"),
    *(name for convention in CONVENTIONS for name in convention.settings),
    *("params.yaml", "params.yml", "cfg.yaml", "hyperparameters.json", "hyperparams.json", "settings.json"),
)
MAX_JSON_BYTES = 4 << 20
MAX_YAML_BYTES = 256 << 10
_FILES_WITH_NAMESPACE = ("args.txt", "log.txt")
_NAMESPACE = re.compile(r"^Namespace\((.*)\)\s*$", re.MULTILINE)
_NAMESPACE_BYTES = 16 << 10


class _Loader(yaml.SafeLoader):
    """A YAML loader that reads Python's tags as the plain data under them, and runs nothing."""

    def construct_tagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            fields = self.construct_mapping(node, deep=True)
            return fields.get("dictitems", fields)
        if not isinstance(node, yaml.SequenceNode):
            return node.value or tag.rpartition(":")[2]
        items = self.construct_sequence(node, deep=True)
        return dict(items[0] if items else ()) if tag.endswith("OrderedDict") else items


_Loader.add_multi_constructor("", _Loader.construct_tagged)
# PyYAML follows YAML 1.1, in which 1e-4 is text. Hydra and W&B take it as a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def _read_namespace(path: Path) -> dict[str, Any]:
    """Parse a line such as `Namespace(env='Maze-v0', seed=1)`, as argparse prints it."""
    found = _NAMESPACE.search(peek_text(path, _NAMESPACE_BYTES))
    pairs = re.split(r"(?:^|, )(\w+)=", found[1] if found else "")[1:]
    return {
        key: value[1:-1] if value[:1] == "'" == value[-1:] else to_literal(value)
        for key, value in zip(pairs[::2], pairs[1::2], strict=True)
    }


def read_mapping(path: Path) -> dict[str, Any]:
    """Read one file of settings, with its credentials hidden. Raises `OSError` or `ValueError`."""
    if path.suffix.lower() == ".txt":
        return hide_credentials(_read_namespace(path))
    is_json = path.suffix.lower() == ".json"
    text = read_text(path, MAX_JSON_BYTES if is_json else MAX_YAML_BYTES)
    try:
        config = json.loads(text) if is_json else load_yaml(text, _Loader)
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(" ".join(str(error).split())) from error
    if not isinstance(config, dict):
        raise ValueError("it should hold one object")
    return hide_credentials(dict(sanitise(config)))


def config_file(listing: Listing) -> tuple[str, ...]:
    """Return the folder's file of settings, and the file of the environment's settings if it has one."""
    for name in CONFIG_NAMES:
        if found := listing.named(name):
            tools = (tool for tool in CONVENTIONS if name in tool.settings and tool.env_settings)
            return found + listing.named(next((tool.env_settings for tool in tools), ""))
    printed = (name for candidate in _FILES_WITH_NAMESPACE for name in listing.named(candidate))
    return tuple(name for name in printed if _NAMESPACE.search(listing.peek(name)[:_NAMESPACE_BYTES]))[:1]


def _unwrapped(config: dict[str, Any]) -> dict[str, Any]:
    """Undo W&B's format, which has each setting as `{desc, value}` beside entries of W&B's own."""
    if not config.keys() & {"wandb_version", "_wandb"}:
        return config
    return {
        key: entry["value"] if isinstance(entry, dict) and "value" in entry else entry
        for key, entry in config.items()
        if key not in ("wandb_version", "_wandb")
    }


def read_config(folder: Path, survey: Survey, warnings: list[str]) -> dict[str, Any]:
    """Read the files of settings that a survey found. A bad one adds to `warnings`."""
    config, *others = [try_read(folder, name, read_mapping, warnings) or {} for name in survey.config] or [{}]
    if is_abridged([config, others]):
        warnings.append(PAST_LIMITS)
    return _unwrapped(config) | ({"env_settings": others[0]} if any(others) else {})
