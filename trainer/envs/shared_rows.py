"""The arrays through which environment processes hand each step to their worker, in shared memory."""

import math
import mmap
import os
import tempfile
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rlboard.trainer.envs.space_encoding import SpaceCoder

_ALIGNMENT = 64
_WIDEST_NUMBER = 16

ArrayType = tuple[tuple[int, ...], str]
"""An array's shape and dtype."""


def new_shared_file() -> IO[bytes]:
    """An empty file with no name, so that nothing is left of it however its processes end."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("rlboard-envs"), "r+b")
    return tempfile.TemporaryFile()


class SharedRows(NamedTuple):
    """What the rows of a batch show now, and the results of their last step."""

    observations: NDArray[Any]
    masks: NDArray[np.bool_]
    next_masks: NDArray[np.bool_]
    reward: NDArray[np.float32]
    next_observation: NDArray[Any]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    present: NDArray[np.bool_]
    action_room: NDArray[np.uint8]
    """Room for `actions`, whose dtype is the algorithm's choice."""

    @classmethod
    def in_file(cls, file: IO[bytes], rows: int, coder: SpaceCoder) -> Self:
        """Lay the arrays out in a file. Every process that gives the same arguments has the same arrays."""
        observations = (rows, coder.inputs), np.dtype(coder.dtype)
        masks = (rows, coder.mask_size), np.dtype(np.bool_)
        rewards, flags = ((rows,), np.dtype(np.float32)), ((rows,), np.dtype(np.bool_))
        room = (rows, 2, _WIDEST_NUMBER * math.prod(coder.action_shape)), np.dtype(np.uint8)
        layout = observations, masks, masks, rewards, observations, flags, flags, flags, room
        places, size = [], 0
        for shape, dtype in layout:
            places.append((shape, dtype, size))
            size += _ALIGNMENT * math.ceil(math.prod(shape) * dtype.itemsize / _ALIGNMENT)
        if os.fstat(file.fileno()).st_size < size:
            file.truncate(size)
        memory = mmap.mmap(file.fileno(), size)
        return cls._make(np.ndarray(shape, dtype, memory, offset) for shape, dtype, offset in places)

    def actions(self, taken: ArrayType, recorded: ArrayType) -> list[NDArray[Any]]:
        """The actions to take, and those that the outcome records, as views with these types of row."""
        views = []
        for index, (shape, dtype) in enumerate((taken, recorded)):
            numbers = self.action_room[:, index].view(dtype)[:, : math.prod(shape)]
            views.append(numbers.reshape(len(numbers), *shape))
        return views

    def part(self, rows: slice) -> Self:
        """Views of some of the rows."""
        return type(self)._make(array[rows] for array in self)
