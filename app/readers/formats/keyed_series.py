"""Logs that keep each key apart, in the order of logging, as MLflow's and Sacred's do."""

import msgspec
import numpy as np

from rlboard.app.readers.formats.resumes import Span, falls, span_after, surviving
from rlboard.app.readers.protocol import Curves, Series


class KeySteps(msgspec.Struct, omit_defaults=True):
    """The steps of one run's keys so far."""

    spans: dict[str, Span] = {}
    unnumbered: dict[str, int] = {}
    """For keys that have only had the step 0, which MLflow gives by default: how many points they have."""

    def add(self, key: str, points: Series, curves: Curves, warnings: list[str]) -> None:
        """Puts new points into `curves`, without those that a resume has replaced."""
        if not len(points.step):
            return
        if key in self.unnumbered or key not in self.spans:
            points = self._numbered(key, points)
        went_back, started_again = falls(points.step, self.spans.get(key))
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
        before, zeros = self.unnumbered.pop(key, 0), int(np.logical_and.accumulate(points.step == 0).sum())
        if zeros == len(points.step):
            self.unnumbered[key] = before + zeros
        return points._replace(step=np.concatenate((np.arange(before, before + zeros), points.step[zeros:])))
