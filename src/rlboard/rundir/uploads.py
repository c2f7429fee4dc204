"""What a run's sender and the server tell each other.

The server's copy of the metrics is a prefix of the sender's, byte for byte, so a length and a digest of the
last bytes say exactly what has arrived.
"""

import hashlib
import os
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

from rlboard.rundir.checkpoints import CheckpointIndex

KEY_HEADER = "Upload-Key"
PIECE_BYTES = 1_000_000
"""The most that one request carries. It is within the server's limit on a body, and nginx's default."""
_TAIL_BYTES = 4096


@dataclass(frozen=True)
class Position:
    """The end of a run's `metrics.jsonl`: its length in bytes, and the SHA-256 of its last 4,096."""

    offset: int
    tail: str


@dataclass(frozen=True)
class Receipt:
    """What the server has of a run."""

    metrics: Position
    checkpoints: str
    """The `fingerprint` of its list of checkpoints."""


@dataclass(frozen=True)
class Missing:
    """The weights that the server still needs, by SHA-256, each with the number of bytes that it has."""

    missing: dict[str, int]


def position_at(file: BinaryIO, offset: int) -> Position:
    """The position that a copy of the first `offset` bytes of this file has."""
    start = max(0, offset - _TAIL_BYTES)
    return Position(offset, hashlib.sha256(os.pread(file.fileno(), offset - start, start)).hexdigest())


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def fingerprint(index: CheckpointIndex) -> str:
    """A digest of a list of checkpoints, with their scores and checksums."""
    return hashlib.sha256(msgspec.json.encode(index)).hexdigest()
