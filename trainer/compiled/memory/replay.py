"""Filling the `SequenceReplay` of `buffers/sequences.py` with kernels."""

import numpy as np

from rlboard.trainer.buffers.sequences import SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome, Transitions
from rlboard.trainer.compiled.buffers import bind_append
from rlboard.trainer.kernels.compiling import bind
from rlboard.trainer.kernels.memory.replay import note_step


class SequenceWriter:
    """Adds each step that has been written into `outcome` to a replay of sequences."""

    def __init__(self, replay: SequenceReplay, outcome: Outcome) -> None:
        self._replay, self._rows = replay, len(outcome.reward)
        if replay._age.shape[1] != self._rows:
            raise ValueError(f"the replay does not take steps of {self._rows} rows")
        flat = Transitions._make(column.reshape(-1, *column.shape[2:]) for column in replay._stored)
        self._append = bind_append(flat, outcome, keep=np.ones(self._rows, np.bool_))
        self._note = bind(
            note_step,
            *(replay._age.reshape(-1), replay._next_age, replay._firsts),
            *(outcome.present, outcome.terminated, outcome.truncated, replay._length),
        )

    def add_step(self) -> None:
        replay = self._replay
        self._append(replay._added * self._rows)
        replay._oldest, replay._newest = self._note(replay._added, replay._oldest, replay._newest)
        replay._added += 1
