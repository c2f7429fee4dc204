"""Builds the FastAPI application from its middleware and routers."""

from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import Scope

import rlboard
from rlboard.app.web.api import (
    baselines,
    bulk,
    code,
    control,
    episodes,
    evaluations,
    folders,
    projects,
    report,
    results,
    runs,
    service,
    sql,
    studies,
    sweeps,
    uploads,
    weights,
    zoo,
)
from rlboard.app.web.auth.middleware import AuthMiddleware
from rlboard.app.web.auth.permissions import AuthConfig
from rlboard.app.web.conditional import ETagMiddleware, HeadMiddleware, PreconditionMiddleware
from rlboard.app.web.context import AppContext, Context
from rlboard.app.web.error_responses import API_PREFIX, add_error_handlers, error_docs
from rlboard.app.web.field_descriptions import describe_fields
from rlboard.app.web.known_parameters import reject_unknown_parameters
from rlboard.app.web.live import stream
from rlboard.app.web.monitoring import PrometheusMetrics, RequestMetricsMiddleware
from rlboard.app.web.pages import aggregate, compare, login, overview, run, study_form, submit
from rlboard.app.web.pages import baselines as baseline_page
from rlboard.app.web.pages import evaluations as evaluation_page
from rlboard.app.web.pages import folders as folder_page
from rlboard.app.web.pages import runs as run_list
from rlboard.app.web.pages import sql as sql_page
from rlboard.app.web.pages import studies as study_pages
from rlboard.app.web.pages import sweeps as sweep_pages
from rlboard.app.web.project_hints import ProjectHintMiddleware
from rlboard.app.web.rendering import PACKAGE, render
from rlboard.app.web.request_limits import BodyLimitMiddleware, StreamLimit
from rlboard.spec.limits import Limits


class _RevalidatedFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Browsers must revalidate, or after an upgrade new pages would run with old scripts.
        response.headers["Cache-Control"] = "no-cache"
        return response


async def health(context: AppContext) -> JSONResponse:
    """Answer 200 once the first scan of the run folders is complete, and 503 until then."""
    ready = context.ready.is_set()
    return JSONResponse({"status": "ok" if ready else "scanning"}, 200 if ready else 503)


def plotly_script() -> FileResponse:
    # Found without importing plotly, of which only this file is used.
    origin = getattr(find_spec("plotly"), "origin", None) or ""
    path = Path(origin).parent / "package_data" / "plotly.min.js"
    return FileResponse(path, media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})


def api_docs(request: Request) -> HTMLResponse:
    return render(request, "docs.html")


def create_app(
    context: Context, access: AuthConfig | None = None, max_streams: int = Limits.streams
) -> FastAPI:
    """Build the application. With no `access`, nobody needs a token."""
    app = FastAPIOffline(
        title="rlboard",
        version=rlboard.__version__,
        description=rlboard.__doc__,
        docs_url=None,
        redoc_url=None,
        static_url="/docs-assets",
    )
    streams = StreamLimit(max_streams)
    monitor = PrometheusMetrics(context, streams)
    app.state.context, app.state.access = context, access or AuthConfig()
    # A request passes through these in reverse order.
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(ProjectHintMiddleware, context.workspace.index)
    app.add_middleware(ETagMiddleware)
    app.add_middleware(PreconditionMiddleware)
    app.add_middleware(streams)
    app.add_middleware(HeadMiddleware)
    app.add_middleware(AuthMiddleware, app.state.access)
    app.add_middleware(RequestMetricsMiddleware, monitor)
    add_error_handlers(app)
    strict = [reject_unknown_parameters()]
    errors = error_docs(401, 403, 404, 422, 503)
    api = (
        runs,
        zoo,
        baselines,
        bulk,
        control,
        evaluations,
        sweeps,
        studies,
        weights,
        episodes,
        results,
        report,
        code,
        sql,
        folders,
        projects,
        uploads,
        service,
    )
    for routes in api:
        app.include_router(routes.router, prefix=API_PREFIX, dependencies=strict, responses=errors)
    responses = [getattr(route, "response_model", None) for routes in api for route in routes.router.routes]
    plain_schema = app.openapi
    app.openapi = cache(lambda: describe_fields(plain_schema(), responses))  # type: ignore[method-assign]
    strict_for_pages = [reject_unknown_parameters("zoom", "low:", "high:", also="project")]
    pages = (overview, run_list, run, folder_page, sweep_pages, aggregate, sql_page, compare, stream, login)
    for page in (*pages, baseline_page, evaluation_page, study_pages, study_form):
        app.include_router(page.router, dependencies=strict_for_pages, include_in_schema=False)
    # The form keeps its draft in the URL, under the names of its fields.
    app.include_router(submit.router, include_in_schema=False)
    app.get("/docs", include_in_schema=False)(api_docs)
    service_route = partial(app.get, tags=["service"], dependencies=strict)
    service_route("/metrics", name="metrics", response_class=PlainTextResponse)(monitor.expose)
    service_route("/healthz")(health)
    app.get("/static/plotly.min.js", include_in_schema=False)(plotly_script)
    app.mount("/static", _RevalidatedFiles(directory=PACKAGE / "static"))
    return app
