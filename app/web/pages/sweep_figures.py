"""The figures on a sweep's page, as plain lines and points for `static/js/figures.js`."""

import math
from typing import Any

from rlboard.app.services.sweeps.sweep_views import Sweep
from rlboard.app.web.rendering import setting

Figure = dict[str, Any]

_STEPS = {"title": "steps"}


def _axis(name: str, dimension: dict[str, Any]) -> dict[str, Any]:
    if "choice" in dimension:
        return {"title": name, "categories": [setting(choice) for choice in dimension["choice"]]}
    if bounds := dimension.get("log_uniform"):
        return {"title": name, "log": True, "decades": math.log10(bounds[1]) - math.log10(bounds[0])}
    return {"title": name}


def _axis_value(value: Any, dimension: dict[str, Any]) -> Any:
    return setting(value) if "choice" in dimension else value


def _stairs(steps: list[int], values: list[Any], end: int) -> dict[str, Any]:
    """Return the points of a step function whose last value lasts until `end`."""
    return {"x": [*steps, max(end, steps[-1])], "y": [*values, values[-1]]}


def _winners_path(sweep: Sweep, values: list[Any]) -> dict[str, Any]:
    """Return the line that follows the winner's weights. `values` has one for each stage of its schedule."""
    end = next(member.best_step or 0 for member in sweep.members if member.run == sweep.best)
    steps = [stage["step"] for stage in sweep.schedule]
    return _stairs(steps, values, end) | {"name": "the winner's weights", "kind": "winner"}


def lineage(sweep: Sweep) -> Figure:
    """Draw who copied whom: a lane for each member, and an arrow from the donor at each copy."""
    traces = [
        {"x": [0, row.step], "y": [row.member] * 2, "name": f"member {row.member}", "colour": row.member}
        for row in sweep.members
    ]
    if sweep.schedule:
        traces.insert(0, _winners_path(sweep, [stage["member"] for stage in sweep.schedule]))
    for donor in sorted({copy.donor for copy in sweep.lineage}):
        arrows = [[copy.step, donor, copy.member] for copy in sweep.lineage if copy.donor == donor]
        xs = [x for step, *_ in arrows for x in (step, step, None)]
        ys = [y for _, *ends in arrows for y in (*ends, None)]
        name = f"copied from member {donor}"
        traces.append({"x": xs, "y": ys, "name": name, "colour": donor, "kind": "arrows"})
    return {"traces": traces, "x": _STEPS, "y": {"title": "member", "lanes": len(sweep.runs)}}


def schedules(sweep: Sweep, initial: list[dict[str, Any]]) -> dict[str, Figure]:
    """Draw each searched parameter over time, for every member and for the winner's weights."""
    figures = {}
    for name, dimension in sweep.spec["space"].items():
        traces = []
        if sweep.schedule:
            values = [_axis_value(stage["params"][name], dimension) for stage in sweep.schedule]
            traces.append(_winners_path(sweep, values))
        for member in sweep.members:
            number = member.member
            copies = [copy for copy in sweep.lineage if copy.member == number]
            steps = [0, *(copy.step for copy in copies)]
            history = [initial[number], *(copy.params for copy in copies)]
            values = [_axis_value(params[name], dimension) for params in history]
            line = _stairs(steps, values, member.step)
            traces.append(line | {"name": f"member {number}", "colour": number})
        figures[name] = {"traces": traces, "x": _STEPS, "y": _axis(name, dimension)}
    return figures


def against_score(
    sweep: Sweep, points: list[tuple[int, str, dict[str, Any], float]], title: str
) -> dict[str, Figure]:
    """Draw a scatter plot of score against each parameter. A point is `(colour, label, params, score)`."""
    figures = {}
    for name, dimension in sweep.spec["space"].items():
        traces: dict[str, dict[str, Any]] = {}
        for colour, label, params, score in points:
            empty = {"x": [], "y": [], "name": label, "colour": colour, "kind": "points"}
            trace = traces.setdefault(label, empty)
            trace["x"].append(_axis_value(params[name], dimension))
            trace["y"].append(score)
        figures[name] = {"traces": list(traces.values()), "x": _axis(name, dimension), "y": {"title": title}}
    return figures
