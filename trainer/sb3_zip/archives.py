"""Reading zip files that may be damaged, or built to exhaust memory."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlboard.errors import InvalidInput, NotFound
from rlboard.pickle_opcodes import MALFORMED

MAX_BYTES = 512 << 20
"""The most that is unpacked from one member. An MLP of that size has over a hundred million weights."""
_MAX_COMPRESSION = 100
_ALWAYS_UNPACKED = 16 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, *MALFORMED)


def read_member(archive: zipfile.ZipFile, name: str, limit: int = MAX_BYTES) -> bytes:
    """Unpack one member. Raises `ValueError`, before unpacking anything, if it would be too large."""
    member = archive.getinfo(name)
    # Python bounds its output only for these two methods.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {name} is compressed with another method than deflate")
    allowed = min(limit, max(_ALWAYS_UNPACKED, member.compress_size * _MAX_COMPRESSION))
    if member.file_size > allowed:
        raise ValueError(f"its {name} would unpack to {member.file_size:,} bytes, which is too large")
    with archive.open(member) as file:
        return file.read(member.file_size)


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message, which says what `kind` it should be."""
    if not path.is_file():
        raise NotFound(f"{path}: no such file")
    try:
        yield
    except InvalidInput:
        raise
    except (*_DAMAGE, AssertionError, OSError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InvalidInput(str(path), f"cannot be read as {kind}: {cause[:200]}") from error
