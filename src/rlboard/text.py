"""Turning a file's bytes into text."""

import re

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be", "cp1252"]
_NOT_ASCII = re.compile(r"[^\t-~]")


def encoding_of(data: bytes) -> str | None:
    """Return the name of a codec that decodes all of `data`, or None if it is not text."""
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    # The library ranks readings as prose, and so takes a table in UTF-8 for cp1252 about one time in 15.
    best = min(readings, key=lambda reading: len(_NOT_ASCII.findall(str(reading))), default=None)
    return best.encoding if best else None


def decode_text(data: bytes) -> str:
    """Decode a whole file, without its byte order mark. Raises `ValueError` if it is not text."""
    encoding = encoding_of(data)
    if encoding is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or cp1252")
    return data.decode(encoding).removeprefix("\ufeff")
