"""Experience as sequences, for networks with memory. Episodes are cut every `length` steps."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rlboard.trainer.buffers.transitions import Outcome, allocate


class Sequences(NamedTuple):
    """A rollout's steps as sequences, one in each column, padded at their ends."""

    indices: Tensor
    """Each step's index in the flattened rollout, of shape (steps, sequences)."""
    lengths: Tensor
    state: Tensor
    """The memory before each sequence."""

    @property
    def mask(self) -> Tensor:
        return torch.arange(len(self.indices), device=self.indices.device)[:, None] < self.lengths

    def select(self, columns: Tensor) -> "Sequences":
        lengths = self.lengths[columns]
        return Sequences(self.indices[: int(lengths.max()), columns], lengths, self.state[columns])


class RolloutCutter:
    """Notes where each sequence of a rollout begins, and what the network remembered there."""

    LATER_FIELDS = ("_waits",)
    STATE_FIELDS = ("_open", "_firsts", "_lengths", "_states", "_steps", *LATER_FIELDS)

    def __init__(self, rows: int, length: int) -> None:
        self._rows, self._length = rows, length
        self._open = np.full(rows, -1)
        """The sequence that each row is in, or -1 if its next step begins one."""
        self._firsts: list[int] = []
        self._lengths: list[int] = []
        self._states: list[Tensor] = []
        self._steps = 0
        self._waits = np.zeros(rows, np.int64)
        """The steps for which each row has been waiting, which `RolloutBuffer.close_gaps` will take out."""

    def add(self, state: Tensor, outcome: Outcome) -> None:
        """Notes one step. `state` is the memory from before it."""
        beginning = np.flatnonzero((self._open < 0) & outcome.present)
        if len(beginning):
            self._open[beginning] = len(self._firsts) + np.arange(len(beginning))
            self._firsts += ((self._steps - self._waits[beginning]) * self._rows + beginning).tolist()
            self._lengths += [0] * len(beginning)
            self._states.append(state[beginning])
        for row, (sequence, ended) in enumerate(zip(self._open.tolist(), outcome.ended, strict=True)):
            if sequence >= 0 and outcome.present[row]:
                self._lengths[sequence] += 1
                if ended or self._lengths[sequence] == self._length:
                    self._open[row] = -1
        self._steps += 1
        self._waits += outcome.waiting

    def clear(self) -> None:
        self._open[:], self._firsts, self._lengths, self._states, self._steps = -1, [], [], [], 0
        self._waits[:] = 0

    def drain(self) -> Sequences:
        state = torch.cat(self._states)
        firsts, lengths = (torch.tensor(each, device=state.device) for each in (self._firsts, self._lengths))
        steps = torch.arange(max(self._lengths), device=state.device)[:, None]
        index = firsts + torch.minimum(steps, lengths - 1) * self._rows
        self.clear()
        return Sequences(index, lengths, state)


class SequenceBatch(NamedTuple):
    """A batch of sequences from replay, padded at their ends."""

    inputs: NDArray[np.float32]
    """Shape (steps + 1, sequences, inputs): each sequence's observations, and the one after its last."""
    learned: NDArray[np.bool_]
    """Shape (steps, sequences): the steps that are neither burn-in nor padding. The rest is for those."""
    action: NDArray[np.int64]
    reward: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    next_mask: NDArray[np.bool_] | None = None
    """The actions that are allowed at each next observation, in a run with action masks."""


class SequenceReplay:
    """A ring of steps, sampled by sequence, so that every step is as likely to be learned from.

    Memory is not stored: it is rebuilt from zero over the `burn_in` steps before a sequence.
    """

    STATE_FIELDS: tuple[str, ...] = (
        "_stored",
        "_age",
        "_next_age",
        "_firsts",
        "_added",
        "_oldest",
        "_newest",
    )

    def __init__(self, capacity: int, rows: int, inputs: int, length: int, burn_in: int) -> None:
        self.capacity = capacity
        self.observation_shape: tuple[int, ...] = (inputs,)
        self._length, self._burn_in = length, burn_in
        # A sequence whose first step is overwritten is gone, so one more length keeps `capacity` in use.
        self._steps = -(-capacity // rows) + length
        self._stored = allocate((self._steps, rows), (inputs,), ())
        self._age = np.full((self._steps, rows), -1, np.int64)
        """Each stored step's number within its episode, or -1 if its player was absent."""
        self._next_age = np.zeros(rows, np.int64)
        # A ring of each sequence's first step, as step * rows + row, in order.
        self._firsts = np.zeros(self._steps * rows, np.int64)
        self._added = self._oldest = self._newest = 0
        self._next_masks: NDArray[np.bool_] | None = None

    def keep_masks(self, n_actions: int) -> None:
        """Makes room for each step's next mask. Only then are they part of a checkpoint."""
        self._next_masks = np.zeros((*self._age.shape, n_actions), np.bool_)
        self.STATE_FIELDS = (*self.STATE_FIELDS, "_next_masks")

    def add_masks(self, next_masks: NDArray[np.bool_], present: NDArray[np.bool_]) -> None:
        """Stores the next masks of the step that is about to be added."""
        assert self._next_masks is not None
        self._next_masks[self._added % self._steps, present] = next_masks[present]

    def __len__(self) -> int:
        return self._newest - self._oldest

    def rows_in_use(self) -> dict[str, int]:
        return dict.fromkeys(("_stored", "_age", "_next_masks"), self._added) | {"_firsts": self._newest}

    def add_step(self, outcome: Outcome) -> None:
        slot, rows, ring = self._added % self._steps, len(self._next_age), len(self._firsts)
        while len(self) and self._firsts[self._oldest % ring] // rows <= self._added - self._steps:
            self._oldest += 1
        for column, values in zip(self._stored, outcome, strict=False):
            column[slot] = values
        self._age[slot] = np.where(outcome.present, self._next_age, -1)
        for row in np.flatnonzero(outcome.present & (self._next_age % self._length == 0)):
            self._firsts[self._newest % ring] = self._added * rows + row
            self._newest += 1
        self._next_age = np.where(outcome.ended, 0, self._next_age + 1)
        self._added += 1

    def gather(self, indices: NDArray[np.int64]) -> SequenceBatch:
        """The sequences with those indices, each after as much burn-in as its episode and the ring have."""
        starts = self._firsts[(self._oldest + indices) % len(self._firsts)]
        first, row = np.divmod(starts, len(self._next_age))
        age = self._age[first % self._steps, row]
        oldest_step = max(0, self._added - self._steps)
        burn_in = np.minimum(np.minimum(age, self._burn_in), first - oldest_step)
        # From each sequence's first step, so it is negative in the burn-in.
        offset = np.arange(burn_in.max() + self._length)[:, np.newaxis] - burn_in
        slots = (first + offset) % self._steps
        same_episode = (self._age[slots, row] == age + offset) & (first + offset < self._added)
        is_real = np.logical_and.accumulate(same_episode & (offset < self._length))
        longest = is_real.sum(axis=0).max()
        slots, learned, stored = slots[:longest], (is_real & (offset >= 0))[:longest], self._stored
        inputs = np.concatenate([stored.observation[slots[:1], row], stored.next_observation[slots, row]])
        columns = (stored.action, stored.reward, stored.terminated)
        action, reward, terminated = (column[slots, row][learned] for column in columns)
        next_mask = None if self._next_masks is None else self._next_masks[slots, row][learned]
        return SequenceBatch(inputs, learned, action, reward, terminated, next_mask)
