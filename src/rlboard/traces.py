"""A trace: a row for each step of some episodes. The trainer records one, and the server sends it."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from rlboard.tables.csv_text import stream_rows

Cell = int | float | str | None
_GROUPS = ("episode", "step", "player", "observation", "action", "reward", "info")


class TracedEpisode(msgspec.Struct, kw_only=True):
    """One episode with its steps."""

    episode: int
    """Its number, from 0."""
    seed: int
    options: dict[str, Any] | None = None
    score: float = msgspec.field(name="return")
    length: int
    is_cut: bool = False
    columns: dict[str, msgspec.Raw]
    """Each column as a JSON list. They are decoded an episode at a time, since a trace can be large."""
    values: int
    """The number of its rows times that of its columns."""
    left_out: dict[str, str] = {}
    """Why each of these parts of the observation, action or `info` is missing from the columns."""
    warnings: list[str] = []

    def rows(self, names: Sequence[str]) -> Iterator[tuple[Cell, ...]]:
        """The cells of these columns, a step at a time. A column that the episode lacks is empty."""
        columns = {name: msgspec.json.decode(column) for name, column in self.columns.items()}
        length = len(columns.get("step", ()))
        columns["episode"] = [self.episode] * length
        return zip(*(columns.get(name) or [None] * length for name in names), strict=True)


class PlayRequest(msgspec.Struct, kw_only=True):
    """What the server asks of the child process that plays a run's test episodes."""

    data: str
    """The data folder."""
    config: dict[str, Any]
    imports: list[str]
    wanted: list[int]
    """The numbers of the episodes to record."""
    test_episodes: int
    longest: int
    """The length of the longest episode in the run's own test, so that the step limit is no shorter."""
    max_values: int | None
    spare_seconds: float
    """How long to go on recording further episodes for the cache, once the wanted ones are done."""
    in_twin: bool = False
    """Whether the run had a compiled twin, whose rounding the episodes must then have too."""


def column_names(episodes: Sequence[TracedEpisode]) -> list[str]:
    """The columns of all the episodes: `episode`, `step`, any `player`, and what happened, in its order."""
    names = dict.fromkeys(["episode", *(name for episode in episodes for name in episode.columns)])
    return sorted(names, key=lambda name: _GROUPS.index(name.partition("/")[0]))


def left_out_of(episodes: Sequence[TracedEpisode]) -> dict[str, str]:
    return {name: cause for episode in episodes for name, cause in episode.left_out.items()}


def trace_csv(episodes: Sequence[TracedEpisode]) -> Iterator[str]:
    """Yield the trace as CSV, in pieces."""
    names = column_names(episodes)
    return stream_rows(names, (row for episode in episodes for row in episode.rows(names)))
