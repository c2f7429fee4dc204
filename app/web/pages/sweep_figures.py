"""The drawings on a sweep's page, as plain lines and points for `static/js/figures.js`."""

import math
from typing import Any

from rlboard.app.services.sweep_views import Sweep
from rlboard.app.web.rendering import setting

Figure = dict[str, Any]

_STEPS = {"title": "steps"}


def _axis(name: str, dimension: dict[str, Any]) -> dict[str, Any]:
    if "choice" in dimension:
        return {"title": name, "categories": [setting(each) for each in dimension["choice"]]}
    if bounds := dimension.get("log_uniform"):
        return {"title": name, "log": True, "decades": math.log10(bounds[1]) - math.log10(bounds[0])}
    return {"title": name}


def _shown(value: Any, dimension: dict[str, Any]) -> Any:
    return setting(value) if "choice" in dimension else value


def _winners_path(sweep: Sweep, values: list[Any]) -> dict[str, Any]:
    """One value for each stage of its schedule."""
    end = next(each.best_step or 0 for each in sweep.members if each.run == sweep.best)
    steps = [stage["step"] for stage in sweep.schedule]
    return {
        "x": [*steps, max(end, steps[-1])],
        "y": [*values, values[-1]],
        "name": "the winner's weights",
        "kind": "winner",
    }


def lineage(sweep: Sweep) -> Figure:
    """A lane for each member, and an arrow from the donor at each copy."""
    traces = [
        {"x": [0, each.step], "y": [each.member] * 2, "name": f"member {each.member}", "colour": each.member}
        for each in sweep.members
    ]
    if sweep.schedule:
        traces.insert(0, _winners_path(sweep, [stage["member"] for stage in sweep.schedule]))
    for donor in sorted({copy.donor for copy in sweep.lineage}):
        arrows = [[copy.step, donor, copy.member] for copy in sweep.lineage if copy.donor == donor]
        traces.append(
            {
                "x": [each for step, *_ in arrows for each in (step, step, None)],
                "y": [each for _, *ends in arrows for each in (*ends, None)],
                "name": f"copied from member {donor}",
                "colour": donor,
                "kind": "arrows",
            }
        )
    return {"traces": traces, "x": _STEPS, "y": {"title": "member", "lanes": len(sweep.runs)}}


def schedules(sweep: Sweep, initial: list[dict[str, Any]]) -> dict[str, Figure]:
    """Each parameter over time, in every member and in the winner's weights."""
    figures = {}
    for name, dimension in sweep.spec["space"].items():
        traces = []
        if sweep.schedule:
            traces.append(
                _winners_path(sweep, [_shown(each["params"][name], dimension) for each in sweep.schedule])
            )
        for each in sweep.members:
            own = [(0, initial[each.member])]
            own += [(copy.step, copy.params) for copy in sweep.lineage if copy.member == each.member]
            own.append((max(each.step, own[-1][0]), own[-1][1]))
            steps, values = zip(
                *((step, _shown(params[name], dimension)) for step, params in own), strict=True
            )
            traces.append({"x": steps, "y": values, "name": f"member {each.member}", "colour": each.member})
        figures[name] = {"traces": traces, "x": _STEPS, "y": _axis(name, dimension)}
    return figures


def against_score(
    sweep: Sweep, points: list[tuple[int, str, dict[str, Any], float]], title: str
) -> dict[str, Figure]:
    """Each point has a colour, a name, parameters and a score."""
    figures = {}
    for name, dimension in sweep.spec["space"].items():
        traces: dict[str, dict[str, Any]] = {}
        for colour, label, params, score in points:
            trace = traces.setdefault(
                label, {"x": [], "y": [], "name": label, "colour": colour, "kind": "points"}
            )
            trace["x"].append(_shown(params[name], dimension))
            trace["y"].append(score)
        figures[name] = {"traces": list(traces.values()), "x": _axis(name, dimension), "y": {"title": title}}
    return figures
