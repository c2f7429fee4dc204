"""The worker's heartbeat, by which a supervisor tells a slow worker from one that hangs."""

from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

cells: MutableSequence[int] = [0, 0]
"""The beats so far, and whether a save is under way. A supervised worker swaps in shared memory."""


def beat() -> None:
    cells[0] += 1


@contextmanager
def long_transfer() -> Iterator[None]:
    """Saving or loading a large replay buffer, during which there are no beats."""
    cells[1] = 1
    try:
        yield
    finally:
        cells[1] = 0
        beat()
