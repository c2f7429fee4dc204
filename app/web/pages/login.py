"""Logging in and out, which exchanges a token for a session cookie."""

import logging
import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from rlboard.app.web.auth.permissions import SESSION, AuthConfig
from rlboard.app.web.auth.sessions import LIFETIME_SECONDS, new_cookie
from rlboard.app.web.rendering import render
from rlboard.app.web.request_limits import client_host, root_path

router = APIRouter()
log = logging.getLogger("rlboard")

_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def login_form(request: Request) -> Response:
    if not request.app.state.access.tokens:
        return RedirectResponse(f"{root_path(request.scope)}/", 303)
    return render(request, "login.html", then="/", wrong=False)


@router.post("/login")
async def log_in(request: Request) -> Response:
    """Check the token, set the cookie, and redirect to the local page that the form names in `then`."""
    access: AuthConfig = request.app.state.access
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    then = form["then"] if _LOCAL_PATH.fullmatch(form.get("then", "")) else "/"
    role = access.role_of_token(form.get("token", "").strip())
    client = client_host(request)
    if role is None:
        log.warning("refused a login from %s: the token is wrong", client)
        return render(request, "login.html", 401, then=then, wrong=True)
    log.info("%s logged in, with %s access", client, role)
    response = RedirectResponse(root_path(request.scope) + then, 303)
    response.set_cookie(
        access.cookie,
        new_cookie(access.tokens[role]),
        max_age=LIFETIME_SECONDS,
        path=root_path(request.scope) or "/",
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    if session := request.scope.get(SESSION):
        request.app.state.access.sessions.end(session)
    response = RedirectResponse(f"{root_path(request.scope)}/", 303)
    response.delete_cookie(request.app.state.access.cookie, root_path(request.scope) or "/")
    return response
