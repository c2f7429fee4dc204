"""The credentials that a run was submitted with. Its `config.json` is the only place that has them."""

import json
from pathlib import Path
from typing import Any

from rlboard.credentials import credentials_in, holding_credentials
from rlboard.rundir.layout import CONFIG

_MAX_CONFIG_BYTES = 4 << 20


def _config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    try:
        is_readable = path.is_file() and path.stat().st_size <= _MAX_CONFIG_BYTES
        config = json.loads(path.read_bytes()) if is_readable else {}
    except (OSError, ValueError, RecursionError):
        return {}
    return config if isinstance(config, dict) else {}


def run_credentials(folder: Path) -> frozenset[str]:
    """Their values, to hide in what the run has printed or raised."""
    return credentials_in(_config(folder))


def private_env_kwargs(folder: Path) -> dict[str, Any]:
    """The arguments of its environment that its weights files leave out."""
    return holding_credentials(_config(folder).get("env_kwargs", {}))
