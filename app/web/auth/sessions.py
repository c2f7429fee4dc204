"""Browser sessions. Each login gets its own signed cookie, which a logout revokes."""

import hmac
import logging
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("rlboard")

LIFETIME_SECONDS = 30 * 86_400
_COOKIE = re.compile(r"(?P<session>[0-9]{1,12}-[0-9a-f]{32})\.(?P<signature>[0-9a-f]{64})")


def _signature(token: str, session: str) -> str:
    return hmac.new(token.encode(), f"rlboard login {session}".encode(), "sha256").hexdigest()


def _has_expired(session: str) -> bool:
    return int(session.partition("-")[0]) < time.time()


def new_cookie(token: str) -> str:
    """Return a cookie for a new session. It does not reveal the token, and is void if the token changes."""
    session = f"{int(time.time()) + LIFETIME_SECONDS}-{secrets.token_hex(16)}"
    return f"{session}.{_signature(token, session)}"


def session_in(cookie: str, token: str) -> str | None:
    """Return the session's id if the cookie was signed with this token, or else None."""
    match = _COOKIE.fullmatch(cookie)
    if match and hmac.compare_digest(match["signature"], _signature(token, match["session"])):
        return match["session"]
    return None


class Sessions:
    """Tracks logouts. Each leaves an empty file, so it survives a restart and applies to other servers."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._unrecorded: set[str] = set()

    def is_open(self, session: str) -> bool:
        if _has_expired(session) or session in self._unrecorded:
            return False
        return not (self._folder and (self._folder / session).exists())

    def end(self, session: str) -> None:
        """Revoke a session, and remove the records of sessions that have expired anyway."""
        self._unrecorded.add(session)
        if self._folder is None:
            return
        try:
            self._folder.mkdir(exist_ok=True)
            (self._folder / session).touch()
        except OSError as error:
            log.warning("a logout could not be recorded, and holds only until a restart: %s", error)
            return
        self._unrecorded.discard(session)
        for path in self._folder.iterdir():
            with suppress(OSError, ValueError):
                if _has_expired(path.name):
                    path.unlink()
