"""The plots of a run's episodes as one HTML file, which needs no server. It has the dashboard's scripts."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import rlboard
from rlboard.app.services.playback.traces import wanted_episodes
from rlboard.cli.connecting import AnyClient
from rlboard.errors import InvalidInput
from rlboard.polling import Record
from rlboard.spec.validation import unknown

_PACKAGE = Path(rlboard.__file__).parent
_STYLES = ("style.css", "results.css", "episodes.css")
_IMPORT = re.compile(r'from "\./([\w.]+)"')
_USUAL_VALUES = 500_000
"""Unless the user chooses the episodes, a file gets as many as have about this many values."""


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """Add a script and all that it imports to an import map, as `data:` URLs."""
    source = (_PACKAGE / "static" / "js" / name).read_text("utf-8")
    encoded = base64.b64encode(_IMPORT.sub(r'from "rlboard/\1"', source).encode()).decode()
    found[f"rlboard/{name}"] = f"data:text/javascript;base64,{encoded}"
    for imported in _IMPORT.findall(source):
        if f"rlboard/{imported}" not in found:
            _modules(imported, found)
    return found


def _by_interest(listed: Record) -> list[int]:
    """The episodes' numbers: the typical one, and then the others from both extremes inwards."""
    field = "difference" if any(row["difference"] is not None for row in listed["episodes"]) else "return"
    known = sorted((row for row in listed["episodes"] if row[field] is not None), key=lambda row: -row[field])
    extremes = [row["episode"] for pair in zip(known, reversed(known), strict=True) for row in pair]
    return list(dict.fromkeys([listed["typical"], *extremes, *range(len(listed["episodes"]))]))


def _packed(trace: Record) -> Record:
    """A trace with each row as a list, which makes the file a third of the size."""
    return trace | {"rows": [[row[name] for name in trace["columns"]] for row in trace["rows"]]}


@dataclass(frozen=True)
class Plots:
    """What the file shows."""

    listed: Record
    numbers: list[int]
    """The episodes that it holds. It opens on the first."""
    traces: list[Record]
    series: Sequence[str]

    @property
    def warnings(self) -> list[str]:
        return [f"{trace['run']}: {warning}" for trace in self.traces for warning in trace["warnings"]]

    @property
    def left_out(self) -> dict[str, str]:
        return {name: cause for trace in self.traces for name, cause in trace["left_out"].items()}

    def notable(self) -> list[Record]:
        """Of its episodes, the typical one and the two extremes."""
        held = [number for number in _by_interest(self.listed) if number in self.numbers]
        return [self.listed["episodes"][number] for number in held[:3]]

    def html(self) -> str:
        templates = Environment(
            loader=FileSystemLoader(_PACKAGE / "templates"), autoescape=True, undefined=StrictUndefined
        )
        content: dict[str, Any] = {
            "listed": self.listed | {"choices": []},
            "numbers": self.numbers,
            "traces": [_packed(trace) for trace in self.traces],
            "series": list(self.series),
        }
        return templates.get_template("episodes_file.html").render(
            listed=self.listed,
            content=content,
            styles="\n".join((_PACKAGE / "static" / name).read_text("utf-8") for name in _STYLES),
            modules=_modules("episodes_file.js", {}),
            plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
            version=rlboard.__version__,
        )


def _check_series(series: Sequence[str], traces: Sequence[Record]) -> None:
    columns = dict.fromkeys(name for trace in traces for name in trace["columns"])
    known = [name for name in columns if name not in ("episode", "step", "player")]
    known += [f"sum:{name}" for name in known if name == "reward" or name.startswith("info/")]
    if len(traces) > 1:
        known.append("lead")
    for name in series:
        if name not in known:
            raise InvalidInput("--series", unknown("column", name, known))


def gather_plots(
    client: AnyClient,
    run: str,
    beside: str | None,
    numbers: Sequence[int],
    first: int | None,
    series: Sequence[str],
) -> Plots:
    """Fetch the traces of a run, and of the one beside it."""
    listed = client.episodes(run, beside)
    if numbers or first is not None:
        checked = wanted_episodes(len(listed["episodes"]), numbers, first)
        chosen = list(dict.fromkeys(numbers)) or checked
    else:
        sample = client.trace(run, listed["typical"])
        size = len(sample["rows"]) * len(sample["columns"]) * (2 if listed["beside"] else 1)
        chosen = _by_interest(listed)[: max(3, min(100, _USUAL_VALUES // max(size, 1)))]
    traces = [client.trace(run, chosen)]
    if shared := [number for number in chosen if number < listed["beside_episodes"]]:
        traces.append(client.trace(listed["beside"]["id"], shared))
    _check_series(series, traces)
    return Plots(listed, chosen, traces, series)
