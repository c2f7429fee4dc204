"""Steps that go back: a run that was resumed, one that was launched again, or a counter of its own."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Steps = NDArray[np.int64]


class Span(NamedTuple):
    """The steps of one key so far."""

    first: int
    last: int
    highest: int


def span_after(span: Span | None, step: Steps) -> Span:
    highest = int(step.max())
    if span is None:
        return Span(int(step[0]), int(step[-1]), highest)
    return Span(span.first, int(step[-1]), max(span.highest, highest))


def is_at_start(step: Any, first: float, highest: Any) -> Any:
    """Whether a step is in the first tenth of the way, or about where the first episode ended."""
    way = highest - first
    return (10 * (step - first) <= way) | ((step < 2 * first) & (first <= way))


def falls(step: Steps, span: Span | None) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which points go back, and which of those go back to the start."""
    first, last, highest = span or Span(*[int(step[0])] * 3)
    went_back = step < np.concatenate(([last], step[:-1]))
    if not went_back.any():
        return went_back, went_back
    return went_back, went_back & is_at_start(step, first, np.maximum.accumulate(np.maximum(step, highest)))


def surviving(step: Steps, resumes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A point is abandoned if the run was later resumed at its step or before it."""
    never = np.iinfo(np.int64).max
    lowest_from_here = np.minimum.accumulate(np.where(resumes, step, never)[::-1])[::-1]
    return np.asarray(step < np.append(lowest_from_here[1:], never))
