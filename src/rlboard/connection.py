"""An HTTP connection to a server's API, with its token, and the errors that the server answers with."""

import os
import re

import httpx

from rlboard.errors import InvalidInput, NotAllowed, NotFound, RlboardError, TooBusy, WrongState

_ERRORS = {401: NotAllowed, 403: NotAllowed, 404: NotFound, 409: WrongState, 429: TooBusy}


def find_token(given: str | None) -> str:
    """The token that was given, or else that of `RLBOARD_TOKEN`. It is empty if there is none."""
    token = (os.environ.get("RLBOARD_TOKEN", "") if given is None else given).strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InvalidInput("token", "should be ASCII with no spaces")
    return token


def full_url(url: str) -> str:
    return (url if "://" in url else f"http://{url}").rstrip("/")


def open_api(url: str, token: str, timeout: float | httpx.Timeout) -> httpx.Client:
    """A connection to the API at `url`. It follows no redirect, so the token goes nowhere else."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        # A proxy that is set for the internet cannot reach this machine's loopback.
        local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
        return httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=timeout, trust_env=not local)
    except httpx.InvalidURL as error:
        raise InvalidInput("url", str(error)) from error


def error_from(response: httpx.Response) -> RlboardError:
    """Turn an error response into the exception that the server raised."""
    try:
        body = response.json()
        detail = str(body["detail"])
    except (ValueError, LookupError, TypeError):
        return RlboardError(f"{response.url} answered {response.status_code}, and not as rlboard does")
    if problems := [(problem["field"], problem["cause"]) for problem in body.get("problems", ())]:
        return InvalidInput(*problems[0], problems[1:])
    if response.status_code == 401:
        detail += "; set RLBOARD_TOKEN, or give Client a token"
    return _ERRORS.get(response.status_code, RlboardError)(detail)
