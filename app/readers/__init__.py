"""One reader for each format of run folder."""

from rlboard.app.readers.jsonl import JsonlReader
from rlboard.app.readers.protocol import Reader

READERS: dict[str, Reader] = {"jsonl": JsonlReader()}
"""In order of preference, for a folder that several would claim."""
