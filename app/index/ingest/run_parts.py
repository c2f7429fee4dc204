"""Which of a folder's sources make up each run in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rlboard.app.index.ingest.read_new_metrics import RunSeries, SourceState
from rlboard.app.readers.protocol import ID

Labels = tuple[tuple[str, str], ...]


class Part(NamedTuple):
    track: SourceState
    share: RunSeries


@dataclass
class RunParts:
    labels: dict[str, str]
    launch: int = 1
    is_last_launch: bool = True
    is_only: bool = True
    """Apart from other launches, its folder has no other run."""
    parts: list[Part] = field(default_factory=list)
    """In order of preference."""

    @property
    def name(self) -> str:
        """What tells it from the folder's other runs, and so gives it its id. The first of one has none."""
        labels = [] if self.is_only and ID not in self.labels else sorted(self.labels.items())
        return repr([labels, self.launch]) if labels or self.launch > 1 else ""


def _shares(track: SourceState) -> list[RunSeries]:
    """A source with no rows yet still belongs to a run, which can then say so."""
    is_empty_database = track.source.format == "mlflow_db" and not (track.shares or track.notes)
    if track.is_copy or is_empty_database:
        return []
    shares = list(track.shares.values())
    # One row at the start, such as a final score that was given the step 0, is not yet a launch.
    last_launches = {tuple(share.labels.items()): share for share in shares}.values()
    strays = {id(share) for share in last_launches if share.launch > 1 and share.most_points == 1}
    return [share for share in shares if id(share) not in strays] or [RunSeries(track.labels)]


def _homes(places: dict[Labels, set[int]]) -> dict[Labels, Labels]:
    """For the labels of each share, those of its run.

    A file that says less, such as `eval.csv` beside a table with a seed, goes with the one run that it fits.
    """
    kinds = {tuple(name for name, _ in labels) for labels in places}
    fitting: dict[Labels, list[Labels]] = defaultdict(list)
    for labels in places if len(kinds) > 1 else ():
        for kind in kinds:
            fewer = tuple(pair for pair in labels if pair[0] in kind)
            if len(kind) == len(fewer) < len(labels) and fewer in places and ID not in dict(labels):
                fitting[fewer].append(labels)
    homes: dict[Labels, Labels] = {}
    for labels in sorted(places, key=len, reverse=True):
        found = {homes[each] for each in fitting.get(labels, ())}
        is_apart = len(found) != 1 or any(places[labels] & places[each] for each in fitting[labels])
        homes[labels] = labels if is_apart else found.pop()
    return homes


def runs_in(tracks: Sequence[SourceState], as_one: bool) -> list[RunParts]:
    """`as_one` is for a folder that is known to be one run."""
    if as_one or not tracks:
        return [RunParts({}, parts=[Part(track, share) for track in tracks for share in _shares(track)])]
    shares = [
        (place, tuple(sorted(share.labels.items())), share)
        for place, track in enumerate(tracks)
        for share in _shares(track)
    ]
    places: dict[Labels, set[int]] = defaultdict(set)
    launches: dict[tuple[int, Labels], int] = defaultdict(int)
    for place, labels, share in shares:
        places[labels].add(place)
        launches[place, labels] = max(launches[place, labels], share.launch)
    homes = _homes(places)
    is_only = len(set(homes.values())) == 1
    last_launch: dict[Labels, int] = defaultdict(int)
    for (_, labels), count in launches.items():
        last_launch[homes[labels]] = max(last_launch[homes[labels]], count)
    runs: dict[tuple[Labels, int], RunParts] = {}
    for place, labels, share in shares:
        # A file that each launch overwrites has only the last, so they are matched from the end.
        home = homes[labels]
        launch = last_launch[home] - (launches[place, labels] - share.launch)
        if (home, launch) not in runs:
            runs[home, launch] = RunParts(dict(home), launch, launch == last_launch[home], is_only)
        runs[home, launch].parts.append(Part(tracks[place], share))
    return list(runs.values())
