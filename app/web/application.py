"""The FastAPI application, put together."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.types import Scope

import rlboard
from rlboard.app.web import live
from rlboard.app.web.api import console, folders, results, runs, service, weights
from rlboard.app.web.context import AnyTime, Context
from rlboard.app.web.failures import API_PREFIX, documented, handle_failures
from rlboard.app.web.guards import BodyLimit
from rlboard.app.web.pages import analysis, overview
from rlboard.app.web.pages import runs as run_pages
from rlboard.app.web.rendering import PACKAGE


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Checked on each use, or after an upgrade new pages would meet old scripts.
        response.headers["Cache-Control"] = "no-cache"
        return response


async def health(context: AnyTime) -> JSONResponse:
    """200 once the first scan of the run folders is complete, and 503 before."""
    ready = context.ready.is_set()
    return JSONResponse({"status": "ok" if ready else "scanning"}, 200 if ready else 503)


def plotly_script() -> FileResponse:
    # Found without importing plotly, of which only this file is used.
    package = find_spec("plotly")
    path = Path(package.origin or "" if package else "").parent / "package_data" / "plotly.min.js"
    return FileResponse(path, media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})


def create_app(context: Context) -> FastAPI:
    app = FastAPIOffline(
        title="rlboard",
        version=rlboard.__version__,
        description=rlboard.__doc__,
        redoc_url=None,
        static_url="/docs-assets",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.context = context
    app.add_middleware(BodyLimit)
    handle_failures(app)
    for routes in (runs, weights, results, console, folders, service):
        app.include_router(routes.router, prefix=API_PREFIX, responses=documented(404, 422, 503))
    for pages in (overview, run_pages, analysis, live):
        app.include_router(pages.router, include_in_schema=False)
    app.get("/healthz", tags=["service"])(health)
    app.get("/static/plotly.min.js", include_in_schema=False)(plotly_script)
    app.mount("/static", _Assets(directory=PACKAGE / "static"))
    return app
