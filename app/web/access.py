"""Who may do what."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Role = Literal["full", "read"]
ROLE = "rlboard.role"
"""The key under which a request's scope holds its role, once it has been let in."""


def _same(given: str, known: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), known.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@dataclass(frozen=True)
class Access:
    tokens: dict[Role, str] = field(default_factory=dict, repr=False)
    """With none, there is no login."""
    hosts: Sequence[str] = ()
    """Names besides loopback's under which the pages are served."""
    name: str = "localhost"
    """The one that the server was told to listen on."""
    realm: str = ""
    """Browsers share cookies among a host's ports, so each data folder names its own."""

    @property
    def cookie(self) -> str:
        return "rlboard-" + hashlib.sha256(self.realm.encode(errors="replace")).hexdigest()[:8]

    def session(self, role: Role) -> str:
        """What the cookie holds. It does not give the token away, and lapses when the token changes."""
        return hmac.new(self.tokens[role].encode(), b"rlboard login", "sha256").hexdigest()

    def role_of_token(self, token: str) -> Role | None:
        return next((role for role, known in self.tokens.items() if _same(token, known)), None)

    def role_of_session(self, session: str) -> Role | None:
        return next((role for role in self.tokens if _same(session, self.session(role))), None)

    def serves(self, host: str) -> bool:
        """A site can point its own name at 127.0.0.1. That gains it nothing where there is a login."""
        return bool(self.tokens) or is_loopback(host) or host in (*self.hosts, self.name)
