"""The file format of a full checkpoint: a weights file that also holds all that training needs to resume.

`run/save_checkpoint.py` decides what goes into one, and `run/resume.py` loads it into a run.
"""

import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rlboard.errors import InvalidInput
from rlboard.rundir.atomic import replacing, sync
from rlboard.rundir.checkpoints import state_path, state_steps
from rlboard.trainer.checkpoints.upgrade import upgrade_agent
from rlboard.trainer.checkpoints.weights import Metadata, NewerFormat, encode_metadata, read_weights

FORMAT_VERSION = 2
_STATE_KEY, _CHECKSUM_KEY = "rlboard.state", "rlboard.crc32"
# In the JSON, each tensor or array is replaced by an object with one of these keys, and its name in the file.
_TENSOR, _ARRAY = "$tensor", "$array"


class LoadedCheckpoint(NamedTuple):
    """The contents of a full checkpoint, or of a weights file."""

    metadata: Metadata
    tensors: dict[str, Tensor]
    state: dict[str, Any] | None
    """None for a file with weights alone."""


def _checksum(header: Mapping[str, str], tensors: Mapping[str, Tensor]) -> str:
    outline = [(name, str(tensor.dtype), list(tensor.shape)) for name, tensor in sorted(tensors.items())]
    total = zlib.crc32(json.dumps([sorted(header.items()), outline]).encode())
    for name in sorted(tensors):
        total = zlib.crc32(np.ascontiguousarray(tensors[name].numpy()).reshape(-1).data, total)
    return f"{total:08x}"


def write_full_checkpoint(
    folder: Path, metadata: Metadata, weights: dict[str, Tensor], state: Any, keep: int
) -> None:
    """Write the file atomically, and then remove all but the latest `keep`."""
    tensors = dict(weights)

    def store_as_tensor(value: Tensor | np.ndarray[Any, Any]) -> dict[str, str]:
        name = f"state.{len(tensors) - len(weights)}"
        if isinstance(value, Tensor):
            tensors[name] = value
            return {_TENSOR: name}
        tensors[name] = torch.from_numpy(np.require(value, requirements=["C", "W"]))
        return {_ARRAY: name}

    text = json.dumps({"format_version": FORMAT_VERSION, **state}, default=store_as_tensor)
    header = encode_metadata(metadata) | {_STATE_KEY: text}
    header[_CHECKSUM_KEY] = _checksum(header, tensors)
    path = state_path(folder, metadata.step)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            safetensors.torch.save_file(tensors, temporary, header)
        except safetensors.SafetensorError as error:
            if found := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
            raise
        # The library makes its file private, whatever the umask.
        temporary.chmod(mode)
    sync(path.parent)
    for step in state_steps(folder)[keep:]:
        state_path(folder, step).unlink(missing_ok=True)


def read_full_checkpoint(path: Path) -> LoadedCheckpoint:
    """Read the file, and convert an older format. Raises `InvalidInput` if it is damaged."""
    metadata, tensors = read_weights(path)
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata()
    if header.pop(_CHECKSUM_KEY, None) != _checksum(header, tensors):
        raise InvalidInput(str(path), "is damaged: its checksum is not the one that it was saved with")

    def load_tensor(item: dict[str, Any]) -> Any:
        if item.keys() == {_TENSOR}:
            return tensors[item[_TENSOR]]
        return tensors[item[_ARRAY]].numpy() if item.keys() == {_ARRAY} else item

    state = json.loads(header[_STATE_KEY], object_hook=load_tensor)
    if (version := state["format_version"]) > FORMAT_VERSION:
        raise NewerFormat(str(path), f"has format version {version}; upgrade rlboard to resume from it")
    if version == 1:
        state["agent"] = upgrade_agent(state["agent"], metadata, tensors)
    return LoadedCheckpoint(metadata, tensors, state)
