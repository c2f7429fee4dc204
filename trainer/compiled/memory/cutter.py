"""`RolloutCutter` of `buffers/sequences.py` on kernels."""

import numpy as np
import torch

from rlboard.trainer.buffers.sequences import RolloutCutter
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.compiled.memory.passes import Memory, states_for_kernels, states_for_torch
from rlboard.trainer.compiled.networks import zeros
from rlboard.trainer.kernels.compiling import Indices, Matrix, bind
from rlboard.trainer.kernels.memory import cutting
from rlboard.trainer.kernels.memory.cutting import KEPT, SEQUENCES, STEPS


class CompiledCutter:
    """Notes each step that is written into `outcome`, and resets the acting memory, `states`, as it says.

    A checkpoint holds it as a `RolloutCutter`, which `as_torch` makes and `load` reads.
    """

    def __init__(
        self, memory: Memory, states: Matrix, outcome: Outcome, n_steps: int, length: int, turn_based: bool
    ) -> None:
        rows = len(states)
        self._memory, self._states, self._n_steps, self._length = memory, states, n_steps, length
        self.kept = zeros(1 + rows * (1 + n_steps // length), memory.state_size)
        """The memories that sequences start from."""
        self._counts = np.zeros(3, np.int64)
        self._next_slots, self._open, self._waits = np.zeros((3, rows), np.int64)
        self._firsts, self._lengths, self._slots = np.zeros((3, n_steps * rows), np.int64)
        before = zeros(rows if turn_based else 0, memory.state_size)
        memories = (states, before, self.kept, self._next_slots, self._counts)
        self.before_step = bind(cutting.before_step, *memories)
        self.after_step = bind(
            cutting.after_step,
            *(*memories, outcome.present, outcome.terminated, outcome.truncated),
            *(self._open, self._waits, self._firsts, self._lengths, self._slots, length),
        )
        self.clear()

    def clear(self) -> None:
        self._open[:], self._waits[:], self._counts[:] = -1, 0, 0

    def drain(self) -> tuple[Indices, Indices, Indices]:
        """Each sequence's first index in the rollout, length and row of `kept`. Valid until the next step."""
        count = self._counts[SEQUENCES]
        self.clear()
        return self._firsts[:count], self._lengths[:count], self._slots[:count]

    def as_torch(self) -> RolloutCutter:
        cutter, count = RolloutCutter(len(self._open), self._length), self._counts[SEQUENCES]
        cutter._open[:], cutter._waits[:], cutter._steps = self._open, self._waits, int(self._counts[STEPS])
        cutter._firsts, cutter._lengths = self._firsts[:count].tolist(), self._lengths[:count].tolist()
        if count:
            cutter._states = [states_for_torch(self._memory, self.kept[self._slots[:count]])]
        return cutter

    def load(self, cutter: RolloutCutter) -> None:
        """The acting memory must have been loaded first, since a row's next sequence starts from it."""
        count, rows = len(cutter._firsts), len(self._open)
        starts = torch.cat(cutter._states) if count else torch.zeros(0, self._memory.state_size)
        beginning = np.flatnonzero(cutter._open < 0)
        memories = np.concatenate([states_for_kernels(self._memory, starts), self._states[beginning]])
        is_kept = memories.any(axis=1)
        slots, n_kept = is_kept.cumsum() * is_kept, 1 + is_kept.sum()

        steps_left = self._n_steps - cutter._steps
        open_lengths = np.array([*cutter._lengths, 0])[cutter._open]
        cuts_left = ((open_lengths + steps_left) // self._length).sum()
        has_room = count + steps_left * rows <= len(self._firsts) and n_kept + cuts_left <= len(self.kept)
        if not (has_room and steps_left > 0 and len(starts) == count > cutter._open.max()):
            raise ValueError("the sequences of its rollout do not fit the run's n_steps and sequence_length")

        self.kept[1:n_kept] = memories[is_kept]
        self._slots[:count], self._next_slots[beginning] = slots[:count], slots[count:]
        self._firsts[:count], self._lengths[:count] = cutter._firsts, cutter._lengths
        self._open[:], self._waits[:] = cutter._open, cutter._waits
        self._counts[[STEPS, SEQUENCES, KEPT]] = cutter._steps, count, n_kept
