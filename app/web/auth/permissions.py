"""Roles, and the configuration that decides who gets which."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from rlboard.app.web.auth.local_user import LocalUserCheck
from rlboard.app.web.auth.sessions import Sessions, session_in

Role = Literal["full", "read"]
ROLE = "rlboard.role"
"""The key under which a request's scope holds its role, once it is authenticated."""
SESSION = "rlboard.session"
"""The key for the session's id, if the request was authenticated by a cookie."""


def _constant_time_equal(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@dataclass(frozen=True)
class AuthConfig:
    """A server's tokens, login sessions and allowed hosts."""

    tokens: dict[Role, str] = field(default_factory=dict, repr=False)
    """The token of each role. If there are none, nobody has to log in."""
    peers: LocalUserCheck | None = None
    """If it is given, the server's own user and root need no token."""
    sessions: Sessions = field(default_factory=Sessions)
    hosts: Sequence[str] = ()
    """The names from `--allow-host`, under which the server answers besides loopback."""
    name: str = "localhost"
    """The host that the server was told to listen on."""
    realm: str = ""
    """Makes the cookie's name unique to a data folder, since browsers share cookies among a host's ports."""

    @property
    def cookie(self) -> str:
        """The name of the login cookie."""
        return "rlboard-" + hashlib.sha256(self.realm.encode(errors="replace")).hexdigest()[:8]

    @property
    def always_needs_token(self) -> bool:
        """Whether every caller needs a token."""
        return bool(self.tokens) and self.peers is None

    def role_of_token(self, token: str) -> Role | None:
        return next((role for role, known in self.tokens.items() if _constant_time_equal(token, known)), None)

    def login_of(self, cookie: str) -> tuple[Role, str] | None:
        """Return the cookie's role and session id, or None if it is invalid, expired or logged out."""
        for role, token in self.tokens.items():
            if (session := session_in(cookie, token)) and self.sessions.is_open(session):
                return role, session
        return None

    def serves(self, host: str) -> bool:
        """Return whether the server answers under this host name.

        Any site can point its own name at 127.0.0.1. That gains it nothing if every caller needs a token.
        """
        return self.always_needs_token or is_loopback(host) or host in (*self.hosts, self.name)
