"""On-policy experience of images."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class FrameSteps(NamedTuple):
    """There is no next frame, only its value, so that each frame is stored once."""

    frame: NDArray[np.uint8]
    action: NDArray[Any]
    outputs: NDArray[np.float32]
    """The actor's, from which the action was drawn."""
    value: NDArray[np.float32]
    next_value: NDArray[np.float32]
    """Only where the next step's `value` is of another frame, or there is no next step."""
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    present: NDArray[np.bool_]


class FrameRollout:
    """Arrays of shape (steps, rows, ...)."""

    STATE_FIELDS = ("_stored", "_steps")

    def __init__(self, n_steps: int, rows: int, inputs: int, outputs: int, discrete: bool) -> None:
        shape = (n_steps, rows)
        self._stored = FrameSteps._make(
            [
                np.zeros((*shape, inputs), np.uint8),
                np.zeros(shape, np.int64) if discrete else np.zeros((*shape, outputs), np.float32),
                np.zeros((*shape, outputs), np.float32),
                *np.zeros((3, *shape), np.float32),
                *np.zeros((3, *shape), np.bool_),
            ]
        )
        self._steps = 0

    @property
    def room(self) -> int:
        return len(self._stored.reward) - self._steps

    def rows_in_use(self) -> dict[str, int]:
        return {"_stored": self._steps}

    def add(self, step: FrameSteps) -> None:
        columns: tuple[NDArray[Any], ...] = self._stored
        for column, values in zip(columns, step, strict=True):
            column[self._steps] = values
        self._steps += 1

    def drain(self) -> FrameSteps:
        """Views of what was added, with every `next_value` filled in. They are valid until the next `add`."""
        count, self._steps = self._steps, 0
        steps = FrameSteps._make(column[:count] for column in self._stored)
        np.copyto(steps.next_value[:-1], steps.value[1:], where=~steps.truncated[:-1])
        return steps
