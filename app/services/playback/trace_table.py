"""A run's trace as the API gives it, checked against the returns that its test stored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec

from rlboard.app.index.runs import Run
from rlboard.rundir.episodes import EpisodeRecord
from rlboard.tables.records import rows_table
from rlboard.tables.table import MOST_ROWS, Table
from rlboard.traces import Cell, TracedEpisode, column_names, left_out_of, trace_csv

_TOLERANCE = 1e-6
"""Another processor may round the last digits differently."""


class PlayedEpisode(msgspec.Struct, kw_only=True):
    """One episode of a trace."""

    episode: int
    seed: int
    options: dict[str, Any] | None
    score: float = msgspec.field(name="return")
    length: int
    is_cut: bool
    stored_return: float | None
    reproduced: bool | None
    """Whether its return and length are those that the run's test stored. None if it stored none."""


class TraceHead(msgspec.Struct, kw_only=True):
    """All of a trace but its rows."""

    run: str
    weights_step: int | None
    """The step of the weights that played. A baseline has none."""
    episodes: list[PlayedEpisode]
    columns: list[str]
    left_out: dict[str, str]
    warnings: list[str]


def _checked(traced: TracedEpisode, stored: Sequence[EpisodeRecord]) -> PlayedEpisode:
    record = stored[traced.episode] if traced.episode < len(stored) else None
    reproduced = None
    if record:
        is_close = math.isclose(record.score, traced.score, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
        reproduced = is_close and record.length == traced.length
    return PlayedEpisode(
        episode=traced.episode,
        seed=traced.seed,
        options=traced.options,
        score=traced.score,
        length=traced.length,
        is_cut=traced.is_cut,
        stored_return=record.score if record else None,
        reproduced=reproduced,
    )


def _warnings(played: Sequence[PlayedEpisode], stored: Sequence[EpisodeRecord]) -> Iterator[str]:
    if differing := [episode for episode in played if episode.reproduced is False]:
        first, record = differing[0], stored[differing[0].episode]
        more = f", and {len(differing) - 1:,} more differ" if len(differing) > 1 else ""
        yield (
            f"episode {first.episode} did not repeat the test: it returned {first.score:.7g} in "
            f"{first.length:,} steps, where the test had {record.score:.7g} in {record.length:,}{more}; "
            "the environment may draw random numbers that reset(seed=...) does not seed, or may have changed"
        )
    if not stored:
        yield "no test episodes are stored for the run, so these could not be checked against its test"
    if cut := [episode for episode in played if episode.is_cut]:
        yield f"episode {cut[0].episode} had not ended after {cut[0].length:,} steps, and was cut there"


@dataclass(frozen=True)
class Trace:
    """Some test episodes of a run, step by step."""

    head: TraceHead
    episodes: Sequence[TracedEpisode]

    @classmethod
    def of(
        cls, run: Run, step: int | None, episodes: Sequence[TracedEpisode], stored: Sequence[EpisodeRecord]
    ) -> "Trace":
        played = [_checked(episode, stored) for episode in episodes]
        from_playing = dict.fromkeys(warning for episode in episodes for warning in episode.warnings)
        head = TraceHead(
            run=run.id,
            weights_step=step,
            episodes=played,
            columns=column_names(episodes),
            left_out=left_out_of(episodes),
            warnings=[*_warnings(played, stored), *from_playing],
        )
        return cls(head, episodes)

    def _records(self, episode: TracedEpisode) -> list[dict[str, Cell]]:
        names = self.head.columns
        return [dict(zip(names, row, strict=True)) for row in episode.rows(names)]

    def json(self) -> Iterator[bytes]:
        """Yield the head's fields and `rows` as one JSON object, in pieces."""
        yield msgspec.json.encode(self.head).removesuffix(b"}") + b',"rows":['
        for place, episode in enumerate(episode for episode in self.episodes if episode.values):
            yield (b"," if place else b"") + msgspec.json.encode(self._records(episode))[1:-1]
        yield b"]}"

    def csv(self) -> Iterator[str]:
        return trace_csv(self.episodes)

    def tables(self) -> list[Table]:
        """Make a table of the first steps, for Markdown and LaTeX."""
        head = self.head
        steps = (row for episode in self.episodes for row in episode.rows(head.columns))
        first = list(islice(steps, MOST_ROWS))
        notes = [*head.warnings, f"Left out: {', '.join(head.left_out)}." if head.left_out else None]
        total = len(first) + sum(1 for _ in steps)
        return [rows_table(head.columns, first, f"Test episodes of {head.run}, step by step", notes, total)]
