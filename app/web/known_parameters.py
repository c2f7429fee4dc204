"""Rejects query parameters and bodies that a route does not take, so that no option is silently ignored."""

from typing import Any, get_args, get_origin

from fastapi import Depends, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.routing import APIRoute

from rlboard.errors import InvalidInput
from rlboard.spec.validation import quote, unknown


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


def _parameters(route: APIRoute) -> dict[str, bool]:
    """Map each query parameter of the route to whether it may be repeated."""
    fields = (field for field in get_flat_params(route.dependant) if isinstance(field.field_info, Query))
    return {field.alias: _is_list(field.field_info.annotation) for field in fields}


async def has_body(request: Request) -> bool:
    """Return whether the request has a body.

    `{}` and `null` do not count: some clients send them for none.
    """
    return (await request.body()).strip() not in (b"", b"{}", b"null")


async def _refuse_body(request: Request) -> None:
    if await has_body(request):
        raise InvalidInput("body", "this route takes none")


NO_BODY = Depends(_refuse_body)
"""A dependency for a POST route that takes no body."""


def reject_unknown_parameters(*prefixes: str, also: str | None = None) -> Any:
    """Return a router dependency that does the check.

    Names with one of the `prefixes` are exempt, and every route is taken to have the parameter `also`.
    """
    by_endpoint: dict[object, dict[str, bool]] = {}

    async def check(request: Request) -> None:
        route, given = request.scope["route"], request.query_params
        if route.endpoint not in by_endpoint:
            by_endpoint[route.endpoint] = _parameters(route) | ({also: False} if also else {})
        known = by_endpoint[route.endpoint]
        values: dict[str, str] = {}
        for name, value in given.multi_items():
            if name.startswith(prefixes):
                continue
            if name not in known:
                cause = unknown("parameter", name, list(known))
                raise InvalidInput(name[:100], cause if known else f"{cause}; this route takes none")
            if not known[name] and values.setdefault(name, value) != value:
                raise InvalidInput(name, f"takes one value, and got {quote(values[name])} and {quote(value)}")

    return Depends(check)
