"""Reading many series with few queries, and without holding them all in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rlboard.app.readers.protocol import Series

T = TypeVar("T")

_POINTS_AT_ONCE = 1 << 20
_GROWTH = 8


def in_batches(read: Callable[[Sequence[T]], list[Series]], wanted: Sequence[T]) -> Iterator[Series]:
    """Yield a series for each of `wanted`. Their lengths are not known beforehand, so batches start small."""
    done, size, longest = 0, 1, 1
    while done < len(wanted):
        found = read(wanted[done : done + size])
        done += size
        longest = max(longest, *(len(series.step) for series in found))
        size = max(1, min(size * _GROWTH, _POINTS_AT_ONCE // longest))
        yield from found
