"""Which of a folder's sources make up each run in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rlboard.app.index.ingest.read_new_metrics import RunSeries, SourceState
from rlboard.app.readers.protocol import ID

Labels = tuple[tuple[str, str], ...]


class SourcePart(NamedTuple):
    """One source's contribution to a run."""

    state: SourceState
    series: RunSeries


@dataclass
class RunParts:
    """The parts that make up one run.

    A folder's runs differ in their labels, such as a seed, or in their launch.
    """

    labels: dict[str, str]
    launch: int = 1
    is_last_launch: bool = True
    is_only: bool = True
    """Whether its folder has no other run, apart from other launches."""
    parts: list[SourcePart] = field(default_factory=list)
    """Its parts, in order of preference."""

    @property
    def name(self) -> str:
        """What tells it from the folder's other runs, and so gives it its id. An only run's name is empty."""
        labels = [] if self.is_only and ID not in self.labels else sorted(self.labels.items())
        return repr([labels, self.launch]) if labels or self.launch > 1 else ""


def _series_of(state: SourceState) -> list[RunSeries]:
    """A source's series for each run. A source with no rows yet still belongs to a run, which can say so."""
    is_empty_database = state.source.format == "mlflow_db" and not (state.runs or state.notes)
    if state.is_copy or is_empty_database:
        return []
    all_series = list(state.runs.values())
    # One row at the start, such as a final score that was given the step 0, is not yet a launch.
    last_launches = {tuple(series.labels.items()): series for series in all_series}.values()
    strays = {id(series) for series in last_launches if series.launch > 1 and series.most_points == 1}
    return [series for series in all_series if id(series) not in strays] or [RunSeries(state.labels)]


def _run_labels(sources: dict[Labels, set[int]]) -> dict[Labels, Labels]:
    """Map each set of labels to those of the run that it belongs to. `sources` says which sources have each.

    A file that says less, such as `eval.csv` beside a table with a seed, goes with the one run that it fits.
    """
    label_sets = {tuple(name for name, _ in labels) for labels in sources}
    fitting: dict[Labels, list[Labels]] = defaultdict(list)
    for labels in sources if len(label_sets) > 1 else ():
        for label_names in label_sets:
            fewer = tuple(pair for pair in labels if pair[0] in label_names)
            if len(label_names) == len(fewer) < len(labels) and fewer in sources and ID not in dict(labels):
                fitting[fewer].append(labels)
    run_labels: dict[Labels, Labels] = {}
    for labels in sorted(sources, key=len, reverse=True):
        found = {run_labels[fuller] for fuller in fitting.get(labels, ())}
        is_apart = len(found) != 1 or any(sources[labels] & sources[fuller] for fuller in fitting[labels])
        run_labels[labels] = labels if is_apart else found.pop()
    return run_labels


def runs_in(states: Sequence[SourceState], as_one: bool) -> list[RunParts]:
    """Sort the series of a folder's sources into runs. `as_one` is for a folder known to be one run."""
    if as_one or not states:
        parts = [SourcePart(state, series) for state in states for series in _series_of(state)]
        return [RunParts({}, parts=parts)]
    all_series = [
        (source, tuple(sorted(series.labels.items())), series)
        for source, state in enumerate(states)
        for series in _series_of(state)
    ]
    sources: dict[Labels, set[int]] = defaultdict(set)
    launches: dict[tuple[int, Labels], int] = defaultdict(int)
    for source, labels, series in all_series:
        sources[labels].add(source)
        launches[source, labels] = max(launches[source, labels], series.launch)
    run_labels = _run_labels(sources)
    is_only = len(set(run_labels.values())) == 1
    last_launch: dict[Labels, int] = defaultdict(int)
    for (_, labels), count in launches.items():
        last_launch[run_labels[labels]] = max(last_launch[run_labels[labels]], count)
    runs: dict[tuple[Labels, int], RunParts] = {}
    for source, labels, series in all_series:
        # A file that each launch overwrites has only the last, so they are matched from the end.
        own = run_labels[labels]
        launch = last_launch[own] - (launches[source, labels] - series.launch)
        if (own, launch) not in runs:
            runs[own, launch] = RunParts(dict(own), launch, launch == last_launch[own], is_only)
        runs[own, launch].parts.append(SourcePart(states[source], series))
    return list(runs.values())
