"""The bookkeeping of `SequenceReplay` in `buffers/sequences.py` as a kernel."""

from rlboard.trainer.kernels.compiling import Flags, Indices, kernel


@kernel
def note_step(
    ages: Indices,
    next_ages: Indices,
    firsts: Indices,
    present: Flags,
    terminated: Flags,
    truncated: Flags,
    length: int,
    added: int,
    oldest: int,
    newest: int,
) -> tuple[int, int]:
    """Notes step number `added`, and the sequences that it begins or overwrites.

    `ages` is flattened. Returns the new ends of the ring `firsts`.
    """
    rows, ring = len(next_ages), len(firsts)
    while oldest < newest and firsts[oldest % ring] // rows <= added - ring // rows:
        oldest += 1
    for row in range(rows):
        ages[(added * rows + row) % ring] = next_ages[row] if present[row] else -1
        if present[row] and next_ages[row] % length == 0:
            firsts[newest % ring] = added * rows + row
            newest += 1
        next_ages[row] = 0 if terminated[row] or truncated[row] else next_ages[row] + 1
    return oldest, newest
