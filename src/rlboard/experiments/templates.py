"""`templates/<id>/`: what an experiment's later runs are made from, so that a worker alone can add them.

The folder is private to its owner, since configs keep their credentials. It has its own copy of any initial
weights, and goes only when the experiment is deleted. Copies of code and grants are in `code/`, for good.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from rlboard.errors import WrongState
from rlboard.experiments.protocol import Templates
from rlboard.rundir.atomic import link_or_copy, sync, write_bytes, write_json
from rlboard.rundir.layout import DataFolder
from rlboard.spec.run import RunConfig

FORMAT_VERSION = 1
_FILE = "templates.json"

WeightsByDigest = Mapping[str, bytes | Path]
"""Initial weights by their SHA-256: the contents, or a file of the data folder that has them."""


class _Stored(msgspec.Struct):
    format_version: int
    configs: dict[str, dict[str, Any]]
    extras: dict[str, Any]


def templates_folder(data: DataFolder, experiment_id: str) -> Path:
    return data.templates / experiment_id


def _digests(templates: Templates) -> set[str]:
    return {config.initial_weights.sha256 for config in templates.configs.values() if config.initial_weights}


def stored_weights(folder: Path, templates: Templates) -> dict[str, Path]:
    """The files of the templates' initial weights."""
    return {digest: folder / f"{digest}.safetensors" for digest in _digests(templates)}


def put_weights(source: bytes | Path, target: Path) -> None:
    if isinstance(source, Path):
        link_or_copy(source, target)
    else:
        write_bytes(target, source)


def write_templates(folder: Path, templates: Templates, weights: WeightsByDigest) -> None:
    """Create the folder, with the templates and their initial weights."""
    folder.mkdir(0o700, parents=True)
    configs = {name: config.model_dump() for name, config in templates.configs.items()}
    write_json(folder / _FILE, _Stored(FORMAT_VERSION, configs, dict(templates.extras)))
    for digest, path in stored_weights(folder, templates).items():
        put_weights(weights[digest], path)
    sync(folder)


def read_templates(folder: Path) -> Templates:
    """Read an experiment's templates. Raises `WrongState` if they cannot be used."""
    path = folder / _FILE
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        if stored.format_version > FORMAT_VERSION:
            raise WrongState(f"{path} has format version {stored.format_version}; upgrade rlboard")
        configs = {
            name: RunConfig.model_validate_json(msgspec.json.encode(config))
            for name, config in stored.configs.items()
        }
    except (FileNotFoundError, ValueError, msgspec.MsgspecError) as error:
        # The error's own text may quote a credential.
        raise WrongState(f"{path} is damaged or gone") from error
    return Templates(configs, stored.extras)
