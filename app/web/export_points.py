"""Streams curves and metrics as JSON or CSV, one block of points at a time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastapi import Response
from msgspec.json import encode
from numpy.typing import NDArray

from rlboard.app.analytics.curves.batches import in_batches
from rlboard.app.analytics.curves.curves import Axis, Curve, GroupCurve
from rlboard.app.index.snapshot import SeriesReader
from rlboard.app.readers.protocol import Series
from rlboard.app.web.export import ResponseFormat
from rlboard.tables.csv_text import stream_columns

_POINTS_AT_ONCE = 20_000


def _blocks(values: NDArray[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(values), _POINTS_AT_ONCE):
        yield values[start : start + _POINTS_AT_ONCE].tolist()


def _comma_separated(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for position, piece in enumerate(pieces):
        yield b"," + piece if position else piece


def _json_items(values: NDArray[Any]) -> Iterator[bytes]:
    return _comma_separated(encode(block)[1:-1] for block in _blocks(values))


def _metrics_json(metrics: Iterable[tuple[str, Series]]) -> Iterator[bytes]:
    yield b'{"series":{'
    for position, (key, series) in enumerate(metrics):
        yield (b"," if position else b"") + encode(key) + b':{"step":['
        yield from _json_items(series.step)
        yield b'],"value":['
        yield from _json_items(series.value)
        yield b"]}"
    yield b"}}"


def _metrics_csv(metrics: Iterable[tuple[str, Series]]) -> Iterator[str]:
    blocks = (
        {"key": key, "step": step, "value": value}
        for key, series in metrics
        for step, value in zip(_blocks(series.step), _blocks(series.value), strict=True)
    )
    return stream_columns(("key", "step", "value"), blocks)


def export_metrics(
    export: ResponseFormat, read: SeriesReader, run_id: str, keys: Sequence[str], after: int | None
) -> Response:
    """Send every point of a run's `keys` after the step `after`."""
    all_series = in_batches(read, [(run_id, key) for key in keys])
    start = None if after is None else after + 1
    metrics = zip(keys, (series.between(start, None) for series in all_series), strict=True)
    return export.stream(lambda: _metrics_json(metrics), run_id, lambda: _metrics_csv(metrics))


def export_curves(
    export: ResponseFormat,
    kind: type[Curve | GroupCurve],
    curves: Iterable[Curve | GroupCurve],
    total: int,
    x: Axis,
) -> Response:
    """Send curves, which are computed as the client reads. `total` counts those left out too."""

    def to_json() -> Iterator[bytes]:
        yield b'{"curves":['
        yield from _comma_separated(map(encode, curves))
        yield b'],"total":%d}' % total

    names = [field.name for field in dataclasses.fields(kind) if field.name != "seconds" or x == "time"]
    return export.stream(to_json, "curves", lambda: stream_columns(names, map(vars, curves)))
