"""The records of a TensorBoard event file, and the few fields of its messages that hold scalars and text."""

import struct
from functools import lru_cache
from typing import Any

import google_crc32c

from rlboard.app.readers.formats.protobuf import message_parser

MAX_RECORD_BYTES = 256 << 20
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
HEADER_BYTES, FOOTER_BYTES = _HEADER.size, _FOOTER.size
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES
CHECKSUM_OFFSET = 0xA282EAD8
"""A stored checksum is a CRC-32C, rotated right by 15 bits, plus this."""
SCALAR_PLUGINS = (b"", b"scalars")
_SESSION_START = 1

# Field numbers from TensorFlow's event.proto, summary.proto and tensor.proto, and from the hparams
# plugin's plugin_data.proto. A * repeats.
_MESSAGES = {
    "Event": "1 double wall_time, 2 int64 step, 5 Summary summary, 7 SessionLog session_log",
    "SessionLog": "1 int32 status",
    "Summary": "1 Value* value",
    "Value": "1 bytes tag, 2 float simple_value, 8 Tensor tensor, 9 Metadata metadata",
    "Metadata": "1 Plugin plugin_data",
    "Plugin": "1 bytes plugin_name, 2 bytes content",
    "Tensor": "1 int32 dtype, 2 Shape shape, 4 bytes content, 5 float* floats, 6 double* doubles, "
    "7 int32* ints, 8 bytes* strings, 10 int64* longs, 13 int32* halves",
    "Shape": "2 Dimension* dimensions",
    "Dimension": "1 int64 size",
    "HParams": "3 SessionStart session_start_info",
    "SessionStart": "1 HParam* hparams",
    "HParam": "1 bytes name, 2 Setting value",
    "Setting": "2 double number, 3 bytes text, 4 bool flag",
}
parse = message_parser(_MESSAGES)
# For each of TensorFlow's types: how it is packed, and the field that holds it otherwise.
NUMBER_TYPES = {
    1: ("<f", "floats"),
    2: ("<d", "doubles"),
    3: ("<i", "ints"),
    9: ("<q", "longs"),
    19: ("<e", "halves"),
}


class Damaged(Exception):
    """A record's length is wrong, so nothing after it can be found."""


def _checksum(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + CHECKSUM_OFFSET) & 0xFFFFFFFF


@lru_cache(maxsize=4096)
def frame_size(header: bytes) -> int:
    """Return the size of the whole record, or 0 if its header is damaged.

    It is cached, since most of a file's records share a few headers.
    """
    length, checksum = _HEADER.unpack(header)
    return length + FRAME_BYTES if checksum == _checksum(header[:8]) and length <= MAX_RECORD_BYTES else 0


def intact_payload(data: bytes, start: int, end: int) -> bytes | None:
    """Return the payload of the record between two offsets, or None if its checksum is wrong."""
    payload = data[start + HEADER_BYTES : end - FOOTER_BYTES]
    return payload if _checksum(payload) == _FOOTER.unpack_from(data, end - FOOTER_BYTES)[0] else None


def scalar(value: Any) -> float | None:
    """Return the number in a summary's value, or None if it is not a scalar."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    if tensor.dtype not in NUMBER_TYPES or any(axis.size != 1 for axis in tensor.shape.dimensions):
        return None
    if value.metadata.plugin_data.plugin_name not in SCALAR_PLUGINS:
        return None
    packing, field = NUMBER_TYPES[tensor.dtype]
    content, listed = tensor.content, getattr(tensor, field)
    if listed and field == "halves":
        content = struct.pack("<H", listed[0] & 0xFFFF)
    elif listed:
        return float(listed[0])
    return float(struct.unpack(packing, content)[0]) if len(content) == struct.calcsize(packing) else None


def text(value: Any) -> str | None:
    """Return the first string of a text summary. Images and audio are strings too, under other plugins."""
    strings = value.tensor.strings
    if not strings or value.metadata.plugin_data.plugin_name not in (b"", b"text"):
        return None
    return str(strings[0].decode(errors="replace"))


def hparams(value: Any) -> dict[str, str | float | bool]:
    """Return the settings in a summary of the hparams plugin, or {} for any other."""
    plugin = value.metadata.plugin_data
    if plugin.plugin_name != b"hparams" or (content := parse("HParams", plugin.content)) is None:
        return {}
    found = {}
    for hparam in content.session_start_info.hparams:
        for field, setting in hparam.value.ListFields():
            name = hparam.name.decode(errors="replace")
            found[name] = setting.decode(errors="replace") if field.name == "text" else setting
    return found


def is_purge(event: Any) -> bool:
    """Whether the writer resumed at this event's step, and abandoned what it had written from there on."""
    return bool(
        event.HasField("session_log") and event.session_log.status == _SESSION_START and event.step > 0
    )
