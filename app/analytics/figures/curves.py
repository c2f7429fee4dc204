"""The figure of learning curves. It has the values that `/curves` gives, drawn as the pages draw them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from rlboard.app.analytics.curves.curves import (
    SEEDS_FOR_AN_INTERVAL,
    Curve,
    CurveOptions,
    GroupCurve,
    Values,
    group_curve,
    run_curves,
)
from rlboard.app.analytics.curves.marks import baseline_levels, run_events
from rlboard.app.analytics.figures.panels import (
    MOST_CURVES,
    Drawn,
    PlannedPanel,
    members_of,
    plan_panels,
    run_of,
)
from rlboard.app.analytics.figures.wording import first_few, shorten
from rlboard.app.analytics.projects import mixing_warnings
from rlboard.app.index.grouping.groups import Group, GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import InvalidInput
from rlboard.figures.figure import Figure, Level, Line, LinePanel
from rlboard.figures.options import CurveStyle

AnyCurve = Curve | GroupCurve

_MOST_POINTS = 2000
_MOST_LEVELS = 6
_TIME_UNITS = (("hours", 3600), ("minutes", 60))


def _has_values(values: Values) -> bool:
    return any(value is not None and math.isfinite(value) for value in values)


def _band(curve: AnyCurve) -> tuple[Values, Values] | None:
    """A group's interval or range; or for a run that was thinned, its extremes."""
    low, high = (curve.low, curve.high) if isinstance(curve, GroupCurve) else (curve.min, curve.max)
    is_wide = any(a is not None and b is not None and a < b for a, b in zip(low, high, strict=True))
    return (low, high) if is_wide else None


def _without_gaps(line: Line) -> Line:
    points = [(x, y) for x, y in zip(line.x, line.y, strict=True) if _has_values([y])]
    return dataclasses.replace(line, x=[x for x, _ in points], y=[y for _, y in points])


def _x_axis(curves: Sequence[AnyCurve], options: CurveOptions) -> tuple[str, int]:
    """The label of the x axis, and the number of steps or seconds in one of its units."""
    if options.x == "time":
        longest = max(curve.seconds[-1] for curve in curves if curve.seconds)
        name, size = next((unit for unit in _TIME_UNITS if longest >= 5 * unit[1]), ("seconds", 1))
        return f"{name} since the start", size
    units = sorted({unit for curve in curves for unit in curve.step_unit.split(" or ")})
    return units[0] if len(units) == 1 else f"{' or '.join(units)} (the runs differ)", 1


def _what_bands_are(curves: Sequence[AnyCurve]) -> Iterator[str]:
    means = [curve for curve in curves if isinstance(curve, GroupCurve)]
    if not means:
        yield "Each line is one run."
        if any(map(_band, curves)):
            yield "A point is the mean of consecutive values, and the band spans their extremes."
        return
    seeds = sorted({max(curve.n) for curve in means})
    amount = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0]
    yield "Each line is one seed." if seeds == [1] else f"Lines are means over {amount} seeds."
    has_interval = {n >= SEEDS_FOR_AN_INTERVAL for curve in means if _band(curve) for n in curve.n if n > 1}
    if has_interval == {True}:
        yield "Bands are 95% confidence intervals of the mean."
    elif has_interval == {False}:
        yield "Bands span the lowest and the highest seed."
    elif has_interval:
        yield "Bands are 95% confidence intervals of the mean, or under five seeds their range."
    if any(0 < n < max(curve.n) for curve in means for n in curve.n):
        yield "Where a seed has no value, the mean is of the others."


class _PanelMaker:
    """Reads the curves of a figure's panels, and collects what has to be said about them."""

    def __init__(self, snapshot: Snapshot, options: CurveOptions, style: CurveStyle, panels: int) -> None:
        self._snapshot, self._style = snapshot, style
        # With a point beyond each edge, the lines of a zoomed figure reach its sides.
        self._options = options._replace(neighbours=options.start is not None or options.end is not None)
        self._most_seeds = MOST_CURVES // max(panels, 1)
        self.curves: list[AnyCurve] = []
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.without_points: list[str] = []

    def _read(self, wanted: Sequence[tuple[str, Drawn]], key: str) -> list[tuple[str, AnyCurve]]:
        options = self._options._replace(key=key)
        members = [drawn for _, drawn in wanted if isinstance(drawn, GroupMember)]
        of_runs = run_curves(self._snapshot, members, options)
        return [
            (
                label,
                group_curve(self._snapshot, drawn, options) if isinstance(drawn, Group) else next(of_runs),
            )
            for label, drawn in wanted
        ]

    def _seeds(self, planned: PlannedPanel) -> list[tuple[str, AnyCurve]]:
        seeds = [(label, member) for label, drawn in planned.curves for member in members_of(drawn)]
        if len(seeds) > self._most_seeds:
            self.warnings.append(f"Single seeds are left out of panels with more than {self._most_seeds}.")
            return []
        self.notes.append("Thin lines are single seeds.")
        return self._read(seeds, planned.key)

    def _levels(self, planned: PlannedPanel) -> list[Level]:
        runs = [run_of(drawn) for _, drawn in planned.curves]
        if any(run.baseline for run in runs):
            return []
        groups, names = self._snapshot.groups, self._style.labels
        baselines = [groups[group] for group in planned.task.baselines]
        levels = [
            Level(shorten(names.get(baseline.id) or self._snapshot.label(baseline.first.run)), value)
            for baseline, value in baseline_levels(
                self._snapshot, baselines, planned.key, [groups[run.group] for run in runs]
            )
        ]
        oracles = (run.oracle_return for run in runs if run.metric == planned.key)
        if (oracle := next((value for value in oracles if value is not None), None)) is not None:
            levels.insert(0, Level("oracle", oracle))
        if rest := [level.label for level in levels[_MOST_LEVELS:]]:
            self.warnings.append(f"Baselines left out for lack of room: {first_few(rest)}.")
        return levels[:_MOST_LEVELS]

    def _events(self, planned: PlannedPanel) -> list[float]:
        """The steps at which something happened, in a panel of one run against steps."""
        [(_, drawn), *others] = planned.curves
        if others or isinstance(drawn, Group) or self._options.x == "time":
            return []
        events = run_events(drawn.run)
        if drawn.run.solved_step is not None and "return" in planned.key:
            events = sorted([*events, (drawn.run.solved_step, "solved")])
        start, end = self._options.start, self._options.end
        events = [event for event in events if (start or 0) <= event[0] and (end is None or event[0] <= end)]
        self.notes += [f"Dotted line at {step:,}: {shorten(label, 60)}." for step, label in events]
        return [step for step, _ in events]

    def make(self, planned: PlannedPanel) -> LinePanel | None:
        """The panel, or None if none of its curves has a point."""
        curves = []
        for label, curve in self._read(planned.curves, planned.key):
            if _has_values(curve.value):
                curves.append((label, curve))
            else:
                self.without_points.append(label)
        if not curves:
            return None
        self.curves += [curve for _, curve in curves]
        x_label, unit = _x_axis([curve for _, curve in curves], self._options)

        def line(label: str, curve: AnyCurve, y: Values, faint: bool = False) -> Line:
            x = curve.step if curve.seconds is None else [time / unit for time in curve.seconds]
            return Line(label, x, y, None if faint else _band(curve), faint)

        lines = [line(label, curve, curve.smoothed or curve.value) for label, curve in curves]
        seeds = self._seeds(planned) if self._style.seeds else []
        lines += [line(label, seed, seed.value, faint=True) for label, seed in seeds if seed.step]
        for label, curve in curves:
            if curve.smoothed and not seeds:
                lines.append(line(label, curve, curve.value, faint=True))
                self.notes.append("Thin lines are the values before smoothing.")
            if isinstance(curve, GroupCurve) and not seeds and _has_values(curve.min):
                lines += [
                    _without_gaps(line(label, curve, edge, faint=True)) for edge in (curve.min, curve.max)
                ]
                self.notes.append("Thin outer lines are the seeds' extremes between the points drawn.")
        start, end = (
            None if edge is None else edge / unit for edge in (self._options.start, self._options.end)
        )
        return LinePanel(
            title=shorten(planned.task.task.label),
            x_label=x_label,
            y_label=shorten(planned.key, 60),
            lines=lines,
            levels=self._levels(planned),
            events=self._events(planned),
            log=self._style.y == "log",
            x_range=(start, end),
            y_range=(self._style.y_min, self._style.y_max),
        )


def _check(snapshot: Snapshot, selected: Sequence[Drawn], options: CurveOptions, style: CurveStyle) -> None:
    if options.points > _MOST_POINTS:
        raise InvalidInput("points", f"a figure takes at most {_MOST_POINTS:,}, got {options.points:,}")
    if options.start is not None and options.end is not None and options.start >= options.end:
        raise InvalidInput("end", f"should be above start ({options.start:,}), got {options.end:,}")
    if style.seeds and any(isinstance(drawn, GroupMember) for drawn in selected):
        raise InvalidInput("seeds", "goes with by=config")
    if unknown := [id_ for id_ in style.labels if id_ not in snapshot.groups and id_ not in snapshot.runs]:
        raise InvalidInput("label", f"there is no run or group {first_few(unknown)}")


def curves_figure(
    snapshot: Snapshot,
    selected: Sequence[Drawn],
    keys: Sequence[str],
    options: CurveOptions,
    style: CurveStyle,
) -> Figure:
    """The figure of groups' or runs' curves, with a panel for each task and each of `keys`.

    With no keys, each curve is of the metric that it is ranked on.
    """
    _check(snapshot, selected, options, style)
    planned, warnings = plan_panels(snapshot, selected, list(dict.fromkeys(keys)), style.labels)
    maker = _PanelMaker(snapshot, options, style, len(planned))
    panels = [panel for panel in map(maker.make, planned) if panel]
    warnings += dict.fromkeys(maker.warnings)
    if labels := list(dict.fromkeys(maker.without_points)):
        points = "points with a time" if options.x == "time" else "finite values"
        warnings.append(f"No {points} were logged by {first_few(labels)}.")
    if not panels:
        return Figure("No curves", [], [], ["Nothing to draw.", *(warnings or ["No run matches."])])

    groups = {drawn.id: drawn for panel in planned for _, drawn in panel.curves if isinstance(drawn, Group)}
    if pooled := [group for group in groups.values() if len(group.projects) > 1]:
        warnings += mixing_warnings(pooled, lambda group: snapshot.label(group.first.run))
    notes = list(_what_bands_are(maker.curves))
    if options.smoothing:
        of_bands = ", and bands are not" if any(map(_band, maker.curves)) else ""
        notes.append(f"Lines are smoothed with weight {options.smoothing:g}{of_bands}.")
    metrics = first_few(list(dict.fromkeys(panel.key for panel in planned)))
    tasks = first_few(list(dict.fromkeys(panel.title for panel in panels)))
    return Figure(f"Curves of {metrics} on {tasks}", panels, [*notes, *dict.fromkeys(maker.notes)], warnings)
