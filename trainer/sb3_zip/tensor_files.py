"""Reading the tensors of a `.pth` file without `torch.load`.

Such a file is a zip. Its `data.pkl` says which part of which `data/KEY` each tensor is.
"""

import io
import math
import zipfile
from typing import Any

import torch
from torch import Tensor

from rlboard.pickle_opcodes import Call, Name, disassemble
from rlboard.trainer.sb3_zip.archives import read_member
from rlboard.trainer.sb3_zip.pickled_values import items_of

_DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
}
_MAX_TENSORS = 2000
_MAX_SHARING = 8
"""Tensors may share their numbers, but together they may not be more than this many times the file."""


class _Storages:
    """The numbers in a `.pth` file, from which tensors are cut."""

    def __init__(self, archive: zipfile.ZipFile, folder: str, size: int) -> None:
        self._archive, self._folder = archive, folder
        self._budget = _MAX_SHARING * size
        self._read: dict[tuple[str, str], Tensor] = {}

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise ValueError("its tensors are far larger than the file that holds them")

    def _storage(self, kind: str, key: str) -> Tensor:
        if (kind, key) not in self._read:
            data = bytearray(read_member(self._archive, f"{self._folder}data/{key}"))
            self._spend(len(data))
            self._read[kind, key] = torch.frombuffer(data, dtype=_DTYPES[kind])
        return self._read[kind, key]

    def tensor(self, name: str, value: Any) -> Tensor:
        if isinstance(value, Call) and value.name == "_rebuild_parameter":
            value = value.args[0]
        match value:
            case Call(
                Name(name="_rebuild_tensor_v2"),
                (Call(args=("storage", Name(name=kind), str(key), *_)), int(offset), shape, strides, *_),
            ) if kind in _DTYPES:
                storage = self._storage(kind, key)
                # Torch checks that the view lies inside the storage, and copies nothing for it.
                view = storage.as_strided(shape, strides, offset)
                self._spend(math.prod(view.shape) * storage.element_size())
                return view.clone(memory_format=torch.contiguous_format)
        raise ValueError(f"its {name[:80]} is not a plain tensor")


def read_tensors(content: bytes) -> dict[str, Tensor]:
    """The tensors of a saved `state_dict`, by name. One that is None is left out."""
    if not content.startswith(b"PK"):
        raise ValueError("its tensors are not in the format of torch 1.6 and later")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        index = next((name for name in names if name.endswith("/data.pkl")), "data.pkl")
        folder = index.removesuffix("data.pkl")
        if f"{folder}byteorder" in names and read_member(archive, f"{folder}byteorder") != b"little":
            raise ValueError("its tensors were saved on a big-endian machine")
        items = items_of(disassemble(read_member(archive, index)))
        if items is None or len(items) > _MAX_TENSORS or not all(isinstance(name, str) for name in items):
            raise ValueError("its tensors are not a state_dict")
        storages = _Storages(archive, folder, len(content))
        return {name: storages.tensor(name, value) for name, value in items.items() if value is not None}
