"""`RolloutCutter` of `buffers/sequences.py` as kernels, with what else happens to a memory between steps.

Most sequences begin with an episode, and so from nothing. Only the other memories are copied, into `kept`,
whose first row stays zero. A sequence's slot is its row there.
"""

from rlboard.trainer.kernels.compiling import Flags, Indices, Matrix, inlined, kernel

STEPS, SEQUENCES, KEPT = range(3)
"""The places in `counts`."""


@inlined
def _copy_row(source: Matrix, row: int, target: Matrix, place: int) -> None:
    values, copies = source[row], target[place]
    for i in range(len(values)):
        copies[i] = values[i]


@kernel
def before_step(states: Matrix, before: Matrix, kept: Matrix, next_slots: Indices, counts: Indices) -> None:
    """Keeps the memories that a rollout begins with. `before` has no rows unless a step may be taken back."""
    if counts[STEPS] == 0:
        for row in range(len(states)):
            _copy_row(states, row, kept, row + 1)
            next_slots[row] = row + 1
        counts[KEPT] = len(states) + 1
    for row in range(len(before)):
        _copy_row(states, row, before, row)


@kernel
def after_step(
    states: Matrix,
    before: Matrix,
    kept: Matrix,
    next_slots: Indices,
    counts: Indices,
    present: Flags,
    terminated: Flags,
    truncated: Flags,
    open_sequences: Indices,
    waits: Indices,
    firsts: Indices,
    lengths: Indices,
    slots: Indices,
    length: int,
) -> None:
    """Notes the step. It is taken back for rows that wait, and rows whose episode has ended forget it all."""
    rows = len(states)
    for row in range(rows):
        ended = terminated[row] or truncated[row]
        if present[row]:
            sequence = open_sequences[row]
            if sequence < 0:
                sequence = open_sequences[row] = counts[SEQUENCES]
                firsts[sequence] = (counts[STEPS] - waits[row]) * rows + row
                lengths[sequence], slots[sequence] = 0, next_slots[row]
                counts[SEQUENCES] += 1
            lengths[sequence] += 1
            if ended:
                open_sequences[row] = -1
            elif lengths[sequence] == length:
                open_sequences[row], next_slots[row] = -1, counts[KEPT]
                _copy_row(states, row, kept, counts[KEPT])
                counts[KEPT] += 1
        elif not terminated[row]:
            waits[row] += 1
            if len(before):
                _copy_row(before, row, states, row)
        if ended:
            next_slots[row], memory = 0, states[row]
            for i in range(len(memory)):
                memory[i] = 0
    counts[STEPS] += 1
