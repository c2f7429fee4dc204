"""The credentials that a run was submitted with.

Its `config.json` has them. Early releases also wrote them into weights files.
"""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from rlboard.credentials import credentials_in, holding_credentials, without_credentials
from rlboard.rundir.layout import CONFIG
from rlboard.rundir.logged_weights import read_metadata

_MAX_CONFIG_BYTES = 4 << 20
_METADATA_KEY = "rlboard"
_SETTINGS_KEYS = ("env_kwargs", "params")
_LENGTH_BYTES = 8
"""A safetensors file starts with the length of its header, which is padded to a multiple of as many."""


def _config(folder: Path) -> Any:
    """The `config.json` of any tool's run, unvalidated: its value, or its text if that is not JSON."""
    path = folder / CONFIG
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MAX_CONFIG_BYTES:
            written = path.read_bytes()
            try:
                return json.loads(written)
            except (ValueError, RecursionError):
                return written.decode(errors="replace")
    return {}


def run_credentials(folder: Path) -> frozenset[str]:
    """The values of the run's credentials, to hide in whatever it has printed or raised."""
    return credentials_in(_config(folder))


def private_env_kwargs(folder: Path) -> dict[str, Any]:
    """The environment's arguments that hold credentials, which the run's weights files leave out."""
    config = _config(folder)
    return holding_credentials(config.get("env_kwargs", {})) if isinstance(config, dict) else {}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def copy_without_credentials(weights: BinaryIO) -> BinaryIO | None:
    """Copy a weights file to a temporary one without credentials. Return None if it has none."""
    try:
        metadata = json.loads(read_metadata(weights)[_METADATA_KEY])
        cleaned = {key: without_credentials(metadata[key]) for key in _SETTINGS_KEYS if key in metadata}
        public = metadata | cleaned
    except (KeyError, TypeError, ValueError):
        return None
    if _compact(public) == _compact(metadata):
        return None
    header = json.loads(weights.read(int.from_bytes(weights.read(_LENGTH_BYTES), "little")))
    header["__metadata__"][_METADATA_KEY] = _compact(public)
    written = _compact(header).encode()
    written += b" " * (-len(written) % _LENGTH_BYTES)
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    copy.write(len(written).to_bytes(_LENGTH_BYTES, "little") + written)
    shutil.copyfileobj(weights, copy)
    copy.seek(0)
    return copy
