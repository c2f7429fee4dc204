"""Who may do what."""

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
"""The key under which a request's scope holds its role, once it has been let in."""
SESSION = "rlboard.session"
"""Likewise for the id of the login whose cookie let it in."""


def _same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@dataclass(frozen=True)
class AuthConfig:
    tokens: dict[Role, str] = field(default_factory=dict, repr=False)
    """With none, there is no login."""
    peers: LocalUserCheck | None = None
    """If it is given, the server's own user and root need no token."""
    sessions: Sessions = field(default_factory=Sessions)
    hosts: Sequence[str] = ()
    """Names besides loopback's under which the pages are served."""
    name: str = "localhost"
    """The one that the server was told to listen on."""
    realm: str = ""
    """Browsers share cookies among a host's ports, so each data folder names its own."""

    @property
    def cookie(self) -> str:
        return "rlboard-" + hashlib.sha256(self.realm.encode(errors="replace")).hexdigest()[:8]

    @property
    def always_needs_token(self) -> bool:
        """Whether every caller needs a token."""
        return bool(self.tokens) and self.peers is None

    def role_of_token(self, token: str) -> Role | None:
        return next((role for role, known in self.tokens.items() if _same(token, known)), None)

    def login_of(self, cookie: str) -> tuple[Role, str] | None:
        """The role and the session's id, unless the cookie is wrong, has expired or has logged out."""
        for role, token in self.tokens.items():
            if (session := session_in(cookie, token)) and self.sessions.is_open(session):
                return role, session
        return None

    def serves(self, host: str) -> bool:
        """A site can point its own name at 127.0.0.1. That gains it nothing where all must log in."""
        return self.always_needs_token or is_loopback(host) or host in (*self.hosts, self.name)
