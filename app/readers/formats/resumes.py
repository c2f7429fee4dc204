"""Telling why a metric's steps go back.

A run that was resumed goes back to the middle, and its new points replace the old ones from there. A run that
was launched again, or a metric with a counter of its own, goes back to the start.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.protocol import NewPoints, Series

Steps = NDArray[np.int64]
_MIN_POINTS_OF_A_LAUNCH = 5


class Span(NamedTuple):
    """A summary of one key's steps so far."""

    first: int
    last: int
    highest: int
    points: int


def previous(values: NDArray[Any], before_first: float | None) -> NDArray[Any]:
    """Return the value before each value. The first gets `before_first`, or NaN if that is None."""
    return np.concatenate(([np.nan if before_first is None else before_first], values[:-1]))


def span_before(step: Steps) -> Span:
    """Return the empty span of a key whose first steps these are."""
    return Span(int(step[0]), int(step[0]), int(step[0]), 0)


def span_after(span: Span | None, step: Steps) -> Span:
    """Return the span with these steps added."""
    span = span or span_before(step)
    return Span(span.first, int(step[-1]), max(span.highest, int(step.max())), span.points + len(step))


def is_at_start(step: Any, first: float, highest: Any) -> Any:
    """Whether a step is in the first tenth of the way, or about where the first episode ended."""
    extent = highest - first
    return (10 * (step - first) <= extent) | ((step < 2 * first) & (first <= extent))


def starts_again(step: Any, first: float, highest: Any, points: Any) -> Any:
    """Whether a step that goes back, after so many points, shows that the count has begun again.

    Parallel environments may report their first episodes out of order. So after only a few points, the
    step must be the first one again, to within a hundredth.
    """
    is_the_first = 100 * abs(step - first) <= abs(first)
    return is_at_start(step, first, highest) & (is_the_first | (points >= _MIN_POINTS_OF_A_LAUNCH))


def highest_before(step: Steps, span: Span) -> Steps:
    """Return, for each point, the highest step before it."""
    return np.maximum.accumulate(previous(step, span.highest))


def steps_back(step: Steps, span: Span | None) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return two masks: the points whose step goes back, and those of them that go back to the start."""
    span = span or span_before(step)
    went_back = step < previous(step, span.last)
    if not went_back.any():
        return went_back, went_back
    return went_back, went_back & is_at_start(step, span.first, highest_before(step, span))


def surviving(step: Steps, resumes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the points to keep.

    A point is dropped if the run later resumed at or before its step.
    """
    never = np.iinfo(np.int64).max
    lowest_from_here = np.minimum.accumulate(np.where(resumes, step, never)[::-1])[::-1]
    return np.asarray(step < np.append(lowest_from_here[1:], never))


class KeySteps(msgspec.Struct, omit_defaults=True):
    """Tracks the steps of one run's keys, for logs that keep each key apart, as MLflow's and Sacred's do."""

    spans: dict[str, Span] = {}
    unnumbered: dict[str, int] = {}
    """The number of points of each key whose steps have all been 0, which is MLflow's default."""

    def add(self, key: str, points: Series, curves: NewPoints, warnings: list[str]) -> None:
        """Put new points into `curves`, without those that a resume has replaced."""
        if not len(points.step):
            return
        if key in self.unnumbered or key not in self.spans:
            points = self._numbered(key, points)
        went_back, started_again = steps_back(points.step, self.spans.get(key))
        self.spans[key] = span_after(self.spans.get(key), points.step)
        if (resumes := went_back & ~started_again).any():
            curves.rewinds[key] = int(points.step[resumes].min())
            warnings += [
                f"{key} goes back to step {step:,}, and replaces its points from there on"
                for step in points.step[resumes].tolist()
            ]
            points = points.select(surviving(points.step, resumes))
        curves.series[key] = points

    def _numbered(self, key: str, points: Series) -> Series:
        """Number the leading points that were logged with no step 0, 1, 2 and so on."""
        before = self.unnumbered.pop(key, 0)
        zeros = int(np.logical_and.accumulate(points.step == 0).sum())
        if zeros == len(points.step):
            self.unnumbered[key] = before + zeros
        return points._replace(step=np.concatenate((np.arange(before, before + zeros), points.step[zeros:])))
