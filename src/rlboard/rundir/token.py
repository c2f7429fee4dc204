"""The token that a server makes for itself. It is kept, so that a restart logs nobody out."""

import secrets
from contextlib import suppress

from rlboard.rundir.atomic import replacing
from rlboard.rundir.layout import DataFolder


def stored_token(data: DataFolder) -> str | None:
    with suppress(OSError, UnicodeError):
        return data.token.read_text("ascii").strip() or None
    return None


def new_token() -> str:
    # Hexadecimal, since one that began with a dash would be taken for an option.
    return secrets.token_hex(24)


def generate_token(data: DataFolder) -> str:
    """Make a new token, and store it in a file that only its owner can read."""
    token = new_token()
    data.create()
    with replacing(data.token) as temporary:
        temporary.touch(0o600)
        temporary.write_text(f"{token}\n")
    return token
