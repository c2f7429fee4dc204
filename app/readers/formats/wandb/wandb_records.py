"""The log that W&B keeps of each run, `run-ID.wandb`, without W&B.

It is a LevelDB log after a header of seven bytes. The file is a row of 32 kB pages, and a record that does
not fit in what is left of one is cut into fragments. Each record is a protobuf message.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rlboard.app.readers.formats.limits import MAX_DEPTH, MAX_KEY_LENGTH, first_few
from rlboard.app.readers.formats.protobuf import message_parser
from rlboard.app.readers.formats.tail import BLOCK_BYTES, Tail
from rlboard.app.readers.values import clean_text, parse_json, sanitise
from rlboard.credentials import hide_credentials
from rlboard.spec.validation import quote

MAX_RECORD_BYTES = 64 << 20


MAX_RECORD_KEYS = 50_000

_MAGIC = b":W&B\xe1\xbe"
_NEWEST_VERSION = 1
_FILE_HEADER_BYTES = 7
_PAGE_BYTES = 32 << 10
_FRAGMENT = struct.Struct("<IHB")
_DAMAGED, _WHOLE, _FIRST, _MIDDLE, _LAST = range(5)
_CHECKSUM_OF_KIND = [zlib.crc32(bytes([kind])) for kind in range(5)]

# Field numbers from W&B's wandb_internal.proto.
_MESSAGES = {
    "Record": "2 History history, 5 Config config, 12 Metric metric, 17 Run run, 18 Exit exit",
    "History": "1 Item* items, 2 Step step",
    "Step": "1 int64 number",
    "Config": "1 Item* updates, 2 Item* removals",
    "Item": "1 bytes key, 2 bytes* nested_key, 4 bool boolean, 5 sint64 integer, 6 double number, "
    "7 bytes text, 8 bytes json, 16 bytes value_json",
    "Metric": "1 bytes name, 2 bytes glob, 4 bytes step_metric",
    "Run": "1 bytes id, 3 bytes project, 4 Config config, 6 bytes group, 8 bytes name, 10 bytes* tags, "
    "17 Time start",
    "Time": "1 int64 seconds, 2 int32 nanoseconds",
    "Exit": "1 int32 code",
}
_parse = message_parser(_MESSAGES)


@dataclass
class WandbBlock:
    """The contents of some records. A field is None if they do not set it, so that an earlier value holds."""

    history: bytes = b""
    """A line of JSON for each logged row. The rows are flat, with no lists, images or histograms."""
    config: dict[str, Any] = field(default_factory=dict)
    """Each value replaces the earlier one under its key."""
    run_id: str | None = None
    """The run's id, which is the same in each folder of a run that was resumed."""
    name: str | None = None
    project: str | None = None
    group: str | None = None
    tags: list[str] | None = None
    started: float | None = None
    exit_code: int | None = None
    step_metrics: dict[str, str] = field(default_factory=dict)
    """The step key that `define_metric` gave to each key, or to each pattern that ends in `*`."""
    problems: list[str] = field(default_factory=list)
    """Phrases to follow the file's name."""


def _fragments(data: bytes, offset: int) -> Iterator[tuple[int, int, int, bytes]]:
    """Yield the start, end, kind and content of each complete fragment in `data`, read from `offset`.

    The first releases of wandb-core counted pages from the end of the file's header and not from its start.
    So a page may end in either of two places, and the checksums tell which.
    """
    at, size = 0 if offset else _FILE_HEADER_BYTES, len(data)
    while (content_at := at + _FRAGMENT.size) <= size:
        into_page = (offset + at) % _PAGE_BYTES
        if 0 < into_page < _FILE_HEADER_BYTES:
            at += _FILE_HEADER_BYTES - into_page  # The padding of a page that ends late.
            continue
        page_end = at + _PAGE_BYTES - into_page
        checksum, length, kind = _FRAGMENT.unpack_from(data, at)
        end = content_at + length
        earliest_end = page_end if kind == _MIDDLE else content_at
        plausible = _WHOLE <= kind <= _LAST and earliest_end <= end <= page_end + _FILE_HEADER_BYTES
        if plausible and end > size:
            return
        if plausible and zlib.crc32(content := data[content_at:end], _CHECKSUM_OF_KIND[kind]) == checksum:
            yield at, end, kind, content
        elif content_at > page_end:
            end = page_end  # Padding, as no fragment fits here.
        else:
            if not plausible:
                end = min(page_end, size) if into_page else at + _FILE_HEADER_BYTES
            yield at, end, _DAMAGED, b""
        at = end


def _records(data: bytes, offset: int) -> Iterator[tuple[int, int, bytes | None]]:
    """Yield the start, end and content of each whole record. The content of a damaged stretch is None."""
    parts: list[bytes] = []
    first = 0
    for start, end, kind, content in _fragments(data, offset):
        if parts and kind not in (_MIDDLE, _LAST):
            yield first, start, None
            parts = []
        if kind == _WHOLE:
            yield start, end, content
        elif kind == _FIRST:
            first, parts = start, [content]
        elif parts:
            parts.append(content)
            if kind == _LAST:
                yield first, end, b"".join(parts)
                parts = []
        else:
            yield start, end, None


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _key(item: Any) -> str:
    key: bytes = item.key or b"/".join(item.nested_key[:])
    return key.decode(errors="replace")


def _value(item: Any) -> Any:
    if text := item.value_json or item.json:
        return parse_json(text)
    for name in ("number", "integer", "boolean"):
        if item.HasField(name):
            return getattr(item, name)
    return _text(item.text) if item.HasField("text") else None


def _add_cells(key: str, value: Any, row: dict[str, Any], depth: int = 0) -> None:
    """Add a logged value to a row, with nested keys joined by `/`. Raises `ValueError` past a limit."""
    if depth > MAX_DEPTH or len(key) > MAX_KEY_LENGTH or len(row) > MAX_RECORD_KEYS:
        raise ValueError
    if type(value) is dict:
        for inner, item in value.items():
            _add_cells(f"{key}/{clean_text(inner)}", item, row, depth + 1)
    elif type(value) is not list:
        row[key] = value


def _without_media(row: dict[str, Any]) -> dict[str, Any]:
    """Drop images, tables and histograms, which are objects with a `_type`. Their sizes are not metrics."""
    media = {key.removesuffix("/_type") for key in row if key.endswith("/_type")}
    if not media:
        return row

    def is_inside_media(key: str) -> bool:
        while key := key.rpartition("/")[0]:
            if key in media:
                return True
        return False

    return {key: value for key, value in row.items() if not is_inside_media(key)}


class _Decoder:
    """Gathers records into one block."""

    def __init__(self) -> None:
        self._block = WandbBlock()
        self._lines: list[str] = []
        # Sorted, since wandb-core writes a row's keys in a new order each time.
        self._encode = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode

    def add(self, record: Any, offset: int) -> None:
        block = self._block
        if record.HasField("history"):
            self._add_row(record.history, offset)
        elif record.HasField("config"):
            self._add_config(record.config, offset)
        elif record.HasField("run"):
            self._add_run(record.run, offset)
        elif record.HasField("exit"):
            block.exit_code = record.exit.code
        elif (metric := record.metric).step_metric:
            block.step_metrics[_text(metric.name or metric.glob)] = _text(metric.step_metric)

    def _within_limit(self, items: Any, offset: int) -> list[Any]:
        if len(items) > MAX_RECORD_KEYS:
            self.skip(f"has more after the first {MAX_RECORD_KEYS:,} keys of the record", offset)
        return list(items[:MAX_RECORD_KEYS])

    def _add_row(self, history: Any, offset: int) -> None:
        row: dict[str, Any] = {"_step": history.step.number} if history.HasField("step") else {}
        for item in self._within_limit(history.items, offset):
            try:
                _add_cells(_key(item), _value(item), row)
            except (ValueError, RecursionError):
                self._skip_item(item, offset)
        self._lines.append(self._encode(_without_media(row)) + "\n")

    def _add_config(self, config: Any, offset: int) -> None:
        # A removal has no value, so that its key becomes None.
        for item in self._within_limit(config.updates, offset) + self._within_limit(config.removals, offset):
            if (key := _key(item)).partition("/")[0] != "_wandb":
                try:
                    self._block.config[key] = hide_credentials(sanitise(_value(item)), key)
                except (ValueError, RecursionError):
                    self._skip_item(item, offset)

    def _add_run(self, run: Any, offset: int) -> None:
        block = self._block
        block.run_id = _text(run.id) or block.run_id
        block.name = _text(run.name) or block.name
        block.project = _text(run.project) or block.project
        block.group = _text(run.group) or block.group
        block.tags = [_text(tag) for tag in run.tags]
        if run.start.seconds:
            block.started = run.start.seconds + run.start.nanoseconds / 1e9
        self._add_config(run.config, offset)

    def _skip_item(self, item: Any, offset: int) -> None:
        self.skip(f"has a bad name or value for {quote(_key(item))}", offset)

    def skip(self, cause: str, offset: int) -> None:
        self._block.problems.append(f"{cause} at byte {offset:,}, which was skipped")

    def finish(self) -> WandbBlock:
        self._block.history = "".join(self._lines).encode()
        self._block.problems = first_few(self._block.problems)
        return self._block


def _check_header(header: bytes) -> None:
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError("it does not start as W&B's logs do")
    if len(header) == _FILE_HEADER_BYTES and header[-1] > _NEWEST_VERSION:
        raise ValueError(
            f"it has version {header[-1]} of W&B's format, and {_NEWEST_VERSION} is the newest known"
        )


def next_block(tail: Tail) -> WandbBlock | None:
    """Consume about a megabyte of whole records from `tail`. Returns None if no whole record is left.

    Raises `ValueError` if the file is not a log of a known version, or has a record that is too large.
    """
    offset, data = tail.offset, tail.peek(BLOCK_BYTES)
    if not offset:
        _check_header(data[:_FILE_HEADER_BYTES])
    records = list(_records(data, offset))
    if not records and len(data) < tail.left:
        data = tail.peek(MAX_RECORD_BYTES)
        records = list(islice(_records(data, offset), 1))
        if not records and len(data) == MAX_RECORD_BYTES:
            raise ValueError(f"its record at byte {offset:,} is larger than {MAX_RECORD_BYTES >> 20} MB")
    if not records:
        return None
    decoder, was_lost = _Decoder(), False
    for start, _, content in records:
        record = None if content is None else _parse("Record", content)
        if record is not None:
            decoder.add(record, offset + start)
        elif not was_lost:
            decoder.skip("has a damaged part", offset + start)
        was_lost = record is None
    tail.consume(data[: records[-1][1]])
    return decoder.finish()
