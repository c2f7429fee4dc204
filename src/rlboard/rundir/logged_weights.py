"""Weights that `start_run` or `Sb3Callback` saved. Only the user's code can rebuild their model."""

import json
import os
from collections.abc import Mapping
from typing import BinaryIO

STEP_KEY = "step"
SB3_KEY = "stable_baselines3"
"""In the metadata of `Sb3Callback`'s files, with SB3's version. A run's `versions` has it too."""
NORMALIZE_KEY = "vec_normalize"
"""In the metadata, with the arguments and the statistics of a `VecNormalize`, as JSON."""

_LARGEST_HEADER = 100_000_000
"""The limit of the safetensors format."""


def how_to_load(metadata: Mapping[str, str]) -> str | None:
    """One line of ASCII that tells the user how to load such a file, or None for other metadata."""
    if SB3_KEY in metadata:
        wrapped = ", on an environment in a VecNormalize," if NORMALIZE_KEY in metadata else ""
        return (
            f"Stable-Baselines3 trained these weights: build the model as for training{wrapped} "
            "and call rlboard.load_sb3_weights(model, path)"
        )
    if metadata.keys() == {STEP_KEY}:
        return (
            "these are the tensors of a run from start_run: read them with "
            "safetensors.torch.load_file(path), and give them to your model's load_state_dict"
        )
    return None


def read_metadata(file: BinaryIO) -> dict[str, str]:
    """Read a safetensors file's metadata without moving its position. Any other file gives `{}`."""
    size = int.from_bytes(os.pread(file.fileno(), 8, 0), "little")
    if size > _LARGEST_HEADER:
        return {}
    try:
        header = json.loads(os.pread(file.fileno(), size, 8))
    except (ValueError, RecursionError):
        return {}
    metadata = header.get("__metadata__") if isinstance(header, dict) else None
    return metadata if isinstance(metadata, dict) else {}
