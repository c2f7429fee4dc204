"""Turning the rows of one run into a series for each key, allowing for resumes and new launches."""

from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from rlboard.app.readers.formats.limits import MAX_KEYS, is_valid_step
from rlboard.app.readers.formats.resumes import (
    Span,
    highest_before,
    previous,
    span_after,
    span_before,
    starts_again,
    steps_back,
    surviving,
)
from rlboard.app.readers.formats.tables.layout import TableLayout
from rlboard.app.readers.formats.tables.table import Table
from rlboard.app.readers.protocol import OWN_WRITERS, NewPoints, Series, Writer
from rlboard.naming.names import ROW, TIME_KEYS, is_return, simple

Floats = NDArray[np.float64]
SUMMED_RETURN = "episode_return"
"""The key for the sum of each episode's rewards, in a table with a row for each step."""
_MIN_STRAYS_FOR_OUT_OF_ORDER = 2


class RowsRead(msgspec.Struct, omit_defaults=True):
    """How far one run's rows have been read."""

    launch: int = 1
    spans: dict[str, Span] = {}
    total: float = 0
    """The offset to add to the step column: earlier episodes' lengths, or what it reached before a reset."""
    first_step: float | None = None
    last_step: float | None = None
    last_counter: float | None = None
    episode_sum: float = 0
    returns_counted: int = 0
    just_fell: set[str] = set()
    """The returns whose last point went back."""
    strays: dict[str, int] = {}
    """For each return, how often one point went back and the next was ahead of all again."""


class OutOfOrder(Exception):
    """A return's steps go back for single points, so what was taken for resumes was only disorder."""

    def __init__(self, key: str) -> None:
        self.key = key


class RunRows:
    """Turns one run's rows into curves. It advances `progress`, and reports skipped rows in `problems`."""

    def __init__(
        self,
        layout: TableLayout,
        other_steps: dict[str, str],
        writer: Writer,
        progress: RowsRead,
        problems: set[tuple[int, str]],
    ) -> None:
        self._layout, self._other_steps, self._writer = layout, other_steps, writer
        self._progress, self._problems = progress, problems

    def curves(self, table: Table, labels: dict[str, str]) -> Iterator[NewPoints]:
        """Yield the curves of each launch that has some of these rows."""
        table = Table(table.lines, dict(table.columns))
        step = self._valid_steps(table, self._steps(table))
        self._report_rows_with_no_step(table, step)
        start = 0
        for stop in self._launches(table, step):
            yield self._curves(table.between(start, stop), step[start:stop], labels)
            start = stop
            self._progress.launch += 1
            self._progress.spans = {}
            self._progress.just_fell.clear()
            cause = f"starts again at step {step[stop]:,.0f}, so any further rows are another run"
            self._problems.add((int(table.lines[stop]), cause))
        yield self._curves(table.between(start, len(table)), step[start:], labels)

    def _steps(self, table: Table) -> Floats:
        layout, progress = self._layout, self._progress
        if layout.step == ROW or layout.rows_are == "transitions":
            step = progress.total + np.arange(1.0, len(table) + 1)
            progress.total = float(step[-1])
            if layout.rows_are == "transitions":
                self._sum_episodes(table)
            return step
        step = table.dense(layout.step)
        if layout.rows_are == "episodes":
            return self._running_sum(table, step)
        return self._through_resets(table, step) if layout.counter and not layout.unordered else step

    def _evaluations(self, table: Table) -> NDArray[np.bool_]:
        """Mark the rows that have a return other than the training return, and so add no steps."""
        found = np.zeros(len(table), bool)
        for key in filter(is_return, table.columns):
            found[table.rows_with(key)] = True
        found[table.rows_with(self._layout.returns)] = False
        return found

    def _running_sum(self, table: Table, lengths: Floats) -> Floats:
        progress = self._progress
        trained = np.where(self._evaluations(table), np.nan, lengths)
        rows = np.flatnonzero(~np.isnan(trained))
        table.columns.setdefault("episode_length", (rows, trained[rows]))
        sums = np.nancumsum(trained)
        before = np.full(len(table), progress.total)
        episode = table.dense(self._layout.counter)
        # A script that is launched again counts its episodes from the start, and so do the steps.
        restarts = (episode < previous(episode, progress.last_counter)) & (episode <= 1)
        for row in np.flatnonzero(restarts).tolist():
            before[row:] = np.nan_to_num(trained[row]) - sums[row]
        progress.total, progress.last_counter = float(before[-1] + sums[-1]), float(episode[-1])
        return np.where(np.isnan(lengths), np.nan, before + sums)

    def _sum_episodes(self, table: Table) -> None:
        """Add each episode's return at the first row of the next, which shows that it is over."""
        progress, episode = self._progress, table.dense(self._layout.counter)
        rewards = np.nan_to_num(table.dense(self._layout.returns))
        before = previous(episode, progress.last_counter)
        starts = np.flatnonzero((episode != before) & ~np.isnan(episode - before))
        parts = np.split(rewards, starts)
        parts[0] = np.concatenate(([progress.episode_sum], parts[0]))
        # Added one by one, so that the result does not depend on how the file was cut.
        *sums, progress.episode_sum = (sum(part.tolist()) for part in parts)
        table.columns[SUMMED_RETURN] = starts, np.array(sums, np.float64)
        progress.last_counter = float(episode[-1])

    def _through_resets(self, table: Table, step: Floats) -> Floats:
        """Keep counting a step that resets while the iterations or episodes go on."""
        progress, counter = self._progress, table.dense(self._layout.counter)
        rows = table.rows_with(self._layout.returns) if self._layout.returns else np.arange(len(table))
        rows = rows[np.isfinite(step[rows] + counter[rows])]
        added = np.full(len(table), progress.total)
        if len(rows):
            now, before = step[rows], previous(step[rows], progress.last_step)
            first = float(now[0]) if progress.first_step is None else progress.first_step
            counted = counter[rows] - previous(counter[rows], progress.last_counter)
            is_reset = starts_again(now, first, before, progress.returns_counted + np.arange(len(rows)))
            progress.returns_counted += len(rows)
            for place in np.flatnonzero((now < before) & is_reset).tolist():
                progress.total = progress.total + float(before[place]) if counted[place] > 0 else 0
                added[rows[place] :] = progress.total
            progress.first_step, progress.last_step = first, float(now[-1])
            progress.last_counter = float(counter[rows[-1]])
        return np.asarray(step + added)

    def _valid_steps(self, table: Table, step: Floats) -> Floats:
        """Replace each step that is not a whole number with NaN, and report it."""
        bad = ~np.isnan(step) & ~is_valid_step(step)
        for line, value in zip(table.lines[bad].tolist(), step[bad].tolist(), strict=True):
            cause = f"has the step {value:g}, not a whole number up to 2^53, and was skipped"
            self._problems.add((line, cause))
        return np.where(bad, np.nan, step) if bad.any() else step

    def _report_rows_with_no_step(self, table: Table, step: Floats) -> None:
        lacking = np.isnan(step) & np.isnan(table.dense(self._layout.step))
        if not lacking.any() or not (self._layout.step or self._other_steps):
            return
        placed = np.zeros(len(table), bool)
        for step_key in set(self._other_steps.values()):
            placed |= np.isfinite(table.dense(step_key))
        for line in table.lines[lacking & ~placed].tolist():
            self._problems.add((line, "has no step, and was skipped"))
        for key in table.columns.keys() - self._other_steps.keys() - set(self._other_steps.values()):
            rows = table.rows_with(key)
            if not self._is_metric(key):
                continue
            for line in table.lines[rows[(lacking & placed)[rows]]].tolist():
                self._problems.add((line, f"has no {self._layout.step}, so its {key} was skipped"))

    def _launches(self, table: Table, step: Floats) -> Iterator[int]:
        """Yield the rows at which the return's step goes back to the start."""
        key = self._layout.returns
        if key is None or self._layout.unordered:
            return
        rows = table.rows_with(key)
        rows = rows[~np.isnan(step[rows])]
        if not len(rows):
            return
        whole = step[rows].astype(np.int64)
        first, last, highest, earlier_points = self._progress.spans.get(key) or span_before(whole)
        done, launch_start = 0, -earlier_points
        for place in np.flatnonzero(whole < previous(whole, last)).tolist():
            highest, done = int(whole[done:place].max(initial=highest)), place
            if starts_again(int(whole[place]), first, highest, place - launch_start):
                first = highest = int(whole[place])
                launch_start = place
                yield int(rows[place])

    def _is_metric(self, key: str) -> bool:
        return key != self._layout.step and key.lower() != "time" and key not in self._layout.labels

    def _curves(self, table: Table, step: Floats, labels: dict[str, str]) -> NewPoints:
        curves = NewPoints(labels, self._progress.launch)
        by_name = {simple(key): key for key in reversed(table.numeric_keys)}
        time = table.dense(next((by_name[name] for name in TIME_KEYS if name in by_name), None))
        if self._writer == "rlboard":
            step = self._without_abandoned_rows(table, step, curves)
        steps: dict[str | None, Floats] = {None: step}
        steps |= {key: self._valid_steps(table, table.dense(key)) for key in set(self._other_steps.values())}
        axes = {name: (np.nan_to_num(axis).astype(np.int64), np.isnan(axis)) for name, axis in steps.items()}
        for key, (where, values) in table.columns.items():
            if not self._is_metric(key):
                continue
            whole, lacking = axes[self._other_steps.get(key)]
            rows = slice(None) if where is None else where
            points, lines = Series(whole[rows], time[rows], values), table.lines[rows]
            if lacking.any():
                kept = ~lacking[rows]
                points, lines = points.select(kept), lines[kept]
            if len(lines):
                curves.series[key] = self._without_replaced_points(key, points, lines, curves)
        return curves

    def _report_resumes(self, lines: NDArray[np.int64], steps: NDArray[np.int64]) -> None:
        for line, step in zip(lines.tolist(), steps.tolist(), strict=True):
            self._problems.add((line, f"goes back to step {step:,}, and replaces the rows from there on"))

    def _without_abandoned_rows(self, table: Table, step: Floats, curves: NewPoints) -> Floats:
        """Put NaN in the steps of the rows that a resume has replaced.

        rlboard's trainer goes back only when it resumes, and then with every key.
        """
        rows, spans = np.flatnonzero(~np.isnan(step)), self._progress.spans
        if not len(rows):
            return step
        whole = step[rows].astype(np.int64)
        went_back, _ = steps_back(whole, spans.get("step"))
        spans["step"] = span_after(spans.get("step"), whole)
        if went_back.any():
            self._report_resumes(table.lines[rows[went_back]], whole[went_back])
            curves.rewind_all = int(whole[went_back].min())
            step = step.copy()
            step[rows[~surviving(whole, went_back)]] = np.nan
        return step

    def _count_strays(self, key: str, step: NDArray[np.int64], span: Span, fell: NDArray[np.bool_]) -> None:
        """Count single points that go back, and raise `OutOfOrder` once there are enough.

        A run that was resumed has to catch up, which takes more than one point.
        """
        progress = self._progress
        if not (fell.any() or key in progress.just_fell):
            return
        follows_a_fall = previous(fell, key in progress.just_fell)
        strays = int(np.count_nonzero(follows_a_fall & (step > highest_before(step, span))))
        progress.strays[key] = progress.strays.get(key, 0) + strays
        progress.just_fell.discard(key)
        if fell[-1]:
            progress.just_fell.add(key)
        if progress.strays[key] >= _MIN_STRAYS_FOR_OUT_OF_ORDER:
            raise OutOfOrder(key)

    def _without_replaced_points(
        self, key: str, points: Series, lines: NDArray[np.int64], curves: NewPoints
    ) -> Series:
        """Drop the points that a resume has replaced.

        A key that starts again has its own counter, and keeps all.
        """
        spans = self._progress.spans
        if self._writer in OWN_WRITERS or self._layout.unordered:
            return points
        span = spans.get(key) or span_before(points.step)
        if key in spans or len(spans) <= MAX_KEYS:
            spans[key] = span_after(span, points.step)
        if not self._layout.out_of_order.isdisjoint([key, self._layout.returns]):
            return points
        went_back, started_again = steps_back(points.step, span)
        resumes = went_back & ~started_again
        if is_return(key) or key == self._layout.returns:
            self._count_strays(key, points.step, span, resumes)
        if not resumes.any():
            return points
        self._report_resumes(lines[resumes], points.step[resumes])
        curves.rewinds[key] = int(points.step[resumes].min())
        return points.select(surviving(points.step, resumes))
