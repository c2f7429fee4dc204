"""The records of a TensorBoard event file, and the few fields of its messages that hold scalars and text."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import google_crc32c

from rlboard.app.readers.formats.tail import BLOCK_BYTES, Tail

MAX_RECORD_BYTES = 256 << 20
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_FRAME = _HEADER.size + _FOOTER.size

# Field numbers from TensorFlow's event.proto, summary.proto and tensor.proto. A * repeats.
_MESSAGES = {
    "Event": "1 double wall_time, 2 int64 step, 5 Summary summary, 7 SessionLog session_log",
    "SessionLog": "1 int32 status",
    "Summary": "1 Value* value",
    "Value": "1 bytes tag, 2 float simple_value, 8 Tensor tensor, 9 Metadata metadata",
    "Metadata": "1 Plugin plugin_data",
    "Plugin": "1 bytes plugin_name",
    "Tensor": "1 int32 dtype, 2 Shape shape, 4 bytes content, 5 float* floats, 6 double* doubles, "
    "7 int32* ints, 8 bytes* strings, 10 int64* longs, 13 int32* halves",
    "Shape": "2 Dimension* dimensions",
    "Dimension": "1 int64 size",
}
# For each of TensorFlow's types: how it is packed, and the field that holds it otherwise.
_NUMBER_TYPES = {
    1: ("<f", "floats"),
    2: ("<d", "doubles"),
    3: ("<i", "ints"),
    9: ("<q", "longs"),
    19: ("<e", "halves"),
}


class Damaged(Exception):
    """A record's length is wrong, so nothing after it can be found."""


@cache
def _event_class() -> Any:
    # Imported on first use, since most folders have no event files.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="rlboard_events.proto")
    kinds = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, kind, field_name in map(str.split, fields.split(", ")):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if (kind := kind.rstrip("*")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@lru_cache(maxsize=4096)
def _frame_size(header: bytes) -> int:
    """Of the whole record, or 0 if the header is damaged. Most of a file's records have one of a few."""
    length, checksum = _HEADER.unpack(header)
    return length + _FRAME if checksum == _checksum(header[:8]) and length <= MAX_RECORD_BYTES else 0


def next_events(tail: Tail) -> Iterator[tuple[int, Any]]:
    """About a block of whole records: each one's offset, and its event or None if it is damaged."""
    from google.protobuf.message import DecodeError

    parse, data, at = _event_class().FromString, tail.peek(BLOCK_BYTES), 0
    offset, size, header_size, footer = tail.offset, len(data), _HEADER.size, _FOOTER.unpack_from
    while (start := at + header_size) <= size:
        end = at + _frame_size(data[at:start])
        if end == at:
            if at:
                break
            raise Damaged
        if end > size and (at or end > tail.left or (size := len(data := tail.peek(end))) < end):
            break
        record = data[start : end - 4]
        try:
            event = parse(record) if _checksum(record) == footer(data, end - 4)[0] else None
        except DecodeError:
            event = None
        yield offset + at, event
        at = end
    tail.consume(data[:at])


def scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in _NUMBER_TYPES or any(each.size != 1 for each in tensor.shape.dimensions):
        return None
    if value.metadata.plugin_data.plugin_name not in (b"", b"scalars"):
        return None
    packing, field = _NUMBER_TYPES[tensor.dtype]
    content, listed = tensor.content, getattr(tensor, field)
    if listed and field == "halves":
        content = struct.pack("<H", listed[0] & 0xFFFF)
    elif listed:
        return float(listed[0])
    return float(struct.unpack(packing, content)[0]) if len(content) == struct.calcsize(packing) else None
