"""The Prometheus metrics at `/metrics`, and the middleware that counts and logs requests."""

import collections
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import get_args

from fastapi import Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from sqlalchemy.exc import DatabaseError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlboard.app.db import jobs
from rlboard.app.web.auth.permissions import ROLE
from rlboard.app.web.context import Context
from rlboard.app.web.request_limits import StreamLimit
from rlboard.errors import RlboardError
from rlboard.rundir.status import State
from rlboard.spec.validation import quote

log = logging.getLogger("rlboard")

_METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"rlboard_{name}", meaning, value)


def _labelled_gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    gauge = GaugeMetricFamily(f"rlboard_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class PrometheusMetrics:
    """The server's metrics. The gauges are computed at each scrape."""

    def __init__(self, context: Context, streams: StreamLimit) -> None:
        self._context, self._streams = context, streams
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self.requests = Counter(
            "rlboard_http_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "rlboard_http_response_seconds", "Time until a response starts.", ["route"], registry=registry
        )

    def collect(self) -> Iterator[Metric]:
        context = self._context
        runs, storage = context.workspace.index.runs(), context.workspace.storage.usage()
        counts = collections.Counter(run.state for run in runs)
        by_state = {state: counts[state] for state in get_args(State)}
        steps = {run.id: run.step for run in runs if run.state == "running"}
        yield _labelled_gauge("runs", "Runs, watched ones included.", "state", by_state)
        yield _labelled_gauge("run_step", "The current step of each running run.", "run", steps)
        yield _labelled_gauge("data_bytes", "Size of the data folder.", "part", storage.parts)
        yield _gauge("disk_free_bytes", "Free space on the data folder's disk.", storage.free)
        yield _gauge("ready", "Whether the first scan is complete.", context.ready.is_set())
        yield _gauge("open_streams", "Event streams and live pages.", self._streams.open)
        yield from self._queue_metrics()

    def _queue_metrics(self) -> list[Metric]:
        gauges = []
        with suppress(DatabaseError, RlboardError), self._context.workspace.database.connect() as connection:
            waiting, lost = jobs.count_waiting(connection), jobs.count_interruptions(connection)
            gauges = [
                _gauge("queue_length", "Runs that wait for a slot.", waiting),
                _gauge("interruptions", "Workers and supervisors lost by the runs that exist.", lost),
            ]
        return [_gauge("database_up", "Whether the database can be read.", bool(gauges)), *gauges]

    def expose(self, request: Request) -> Response:
        """Return the server's metrics in Prometheus's text format."""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=media_type)


class RequestMetricsMiddleware:
    """Counts and times each request, except those that the server makes itself for live pages."""

    def __init__(self, app: ASGIApp, monitor: PrometheusMetrics) -> None:
        self._app, self._monitor = app, monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or ROLE in scope:
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()

        async def count(message: Message) -> None:
            if message["type"] == "http.response.start":
                seconds, status = time.perf_counter() - started, message["status"]
                # Labels come from fixed sets, so that clients cannot create new time series.
                route = getattr(scope.get("route"), "name", None) or "other"
                method = scope["method"] if scope["method"] in _METHODS else "other"
                self._monitor.requests.labels(method, route, status).inc()
                self._monitor.seconds.labels(route).observe(seconds)
                if log.isEnabledFor(logging.DEBUG):
                    log.debug("%s %s: %d in %.0f ms", method, quote(scope["path"]), status, 1000 * seconds)
            await send(message)

        await self._app(scope, receive, count)
