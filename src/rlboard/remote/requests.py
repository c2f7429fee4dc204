"""The requests of the `/uploads` routes, and the three ways in which one can fail."""

from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from rlboard.connection import open_api
from rlboard.credentials import hide_in_text
from rlboard.errors import RlboardError
from rlboard.remote.outbox import Destination
from rlboard.rundir.checkpoints import CheckpointIndex
from rlboard.rundir.uploads import KEY_HEADER, Missing, Position, Receipt

T = TypeVar("T")

_TIMEOUT = httpx.Timeout(30, connect=5)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_LONGEST_CAUSE = 500


class ServerAway(RlboardError):
    """The server did not answer, or cannot just now. The request may or may not have been carried out."""


class Refused(RlboardError):
    """The server will not take the request until somebody changes something."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class RunDeleted(Refused):
    """The run was deleted on the server."""


class _Failure(msgspec.Struct):
    detail: str


def _printable(text: str) -> str:
    """Text from the other side, made safe for a terminal."""
    text = hide_in_text(text)[:_LONGEST_CAUSE]
    return "".join(character if character.isprintable() else " " for character in text)


class UploadRequests:
    """The requests for one run. Each is safe to repeat."""

    def __init__(self, destination: Destination, url: str, token: str) -> None:
        self._http = open_api(url, token, _TIMEOUT)
        self._path, self._key = f"/uploads/{quote(destination.run, safe='')}", destination.key

    def close(self) -> None:
        self._http.close()

    def describe(self, description: dict[str, Any]) -> Receipt:
        return self._request("PUT", "", Receipt, description)

    def append_rows(self, position: Position, piece: bytes) -> Position:
        return self._request("POST", "/metrics", Position, piece, offset=position.offset, tail=position.tail)

    def list_checkpoints(self, index: CheckpointIndex) -> dict[str, int]:
        return self._request("PUT", "/checkpoints", Missing, index).missing

    def append_weights(self, sha256: str, offset: int, piece: bytes) -> dict[str, int]:
        return self._request("POST", f"/checkpoints/{sha256}", Missing, piece, offset=offset).missing

    def _request(self, method: str, path: str, answer: type[T], body: object, **query: str | int) -> T:
        content = body if isinstance(body, bytes) else msgspec.json.encode(body)
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        headers = {KEY_HEADER: self._key, "Content-Type": kind}
        try:
            response = self._http.request(
                method, self._path + path, content=content, params=query, headers=headers
            )
        except httpx.RequestError as error:
            cause = _printable(str(error) or type(error).__name__)
            raise ServerAway(f"there is no answer ({cause}); is `rlboard serve` running there?") from error
        if not response.is_success:
            raise self._error_from(response)
        try:
            return msgspec.json.decode(response.content, type=answer)
        except msgspec.MsgspecError as error:
            raise Refused("it does not answer as rlboard does; check the address") from error

    def _error_from(self, response: httpx.Response) -> RlboardError:
        status = response.status_code
        try:
            detail = _printable(msgspec.json.decode(response.content, type=_Failure).detail)
        except msgspec.MsgspecError:
            detail = None
        if status in _PASSING_STATUSES:
            return ServerAway(detail or f"it answers {status}")
        if response.has_redirect_location:
            target = _printable(response.headers["location"].partition("/api/v1/")[0])
            return Refused(f"it redirects to {target}, which is not followed; check the address", status)
        if status in (404, 405):
            return Refused("it takes no runs; check the address, and that the server is up to date", status)
        if detail is None:
            return Refused(f"it answers {status}, and not as rlboard does; check the address", status)
        if status == 401:
            return Refused(f"{detail}; set RLBOARD_TOKEN to the server's token", status)
        return RunDeleted(detail, status) if status == 410 else Refused(detail, status)
