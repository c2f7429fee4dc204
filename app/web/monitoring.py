"""`/metrics` for Prometheus, and the counting and logging of requests."""

import logging
import time
from collections import Counter as Tally
from collections.abc import Iterator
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


class PrometheusMetrics:
    def __init__(self, context: Context, streams: StreamLimit) -> None:
        self._context, self._streams = context, streams
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self.requests = Counter(
            "rlboard_http_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "rlboard_http_response_seconds", "Time to the start of an answer.", ["route"], registry=registry
        )

    def collect(self) -> Iterator[Metric]:
        context = self._context
        runs, storage = context.workspace.index.runs(), context.workspace.storage.usage()
        counts = Tally(run.state for run in runs)
        by_state = GaugeMetricFamily("rlboard_runs", "Runs, watched ones included.", labels=["state"])
        for state in get_args(State):
            by_state.add_metric([state], counts[state])
        steps = GaugeMetricFamily("rlboard_run_step", "How far each running run has come.", labels=["run"])
        for run in runs:
            if run.state == "running":
                steps.add_metric([run.id], run.step)
        used = GaugeMetricFamily("rlboard_data_bytes", "Size of the data folder.", labels=["part"])
        for part, size in storage.parts.items():
            used.add_metric([part], size)
        yield from (by_state, steps, used)
        yield _gauge("disk_free_bytes", "Room on the data folder's disk.", storage.free)
        yield _gauge("ready", "Whether the first scan is complete.", context.ready.is_set())
        yield _gauge("open_streams", "Event streams and live pages.", self._streams.open)
        yield from self._queue_metrics()

    def _queue_metrics(self) -> list[Metric]:
        figures = []
        with suppress(DatabaseError, RlboardError), self._context.workspace.database.connect() as connection:
            waiting, lost = jobs.count_waiting(connection), jobs.count_interruptions(connection)
            figures = [
                _gauge("queue_length", "Runs that wait for a slot.", waiting),
                _gauge("interruptions", "Workers and supervisors lost by the runs that exist.", lost),
            ]
        return [_gauge("database_up", "Whether the database can be read.", bool(figures)), *figures]

    def expose(self, request: Request) -> Response:
        """In Prometheus's text format."""
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=media_type)


class RequestMetricsMiddleware:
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
                # Only what we named ourselves becomes a label, so that clients cannot make new series.
                route = getattr(scope.get("route"), "name", None) or "other"
                method = scope["method"] if scope["method"] in _METHODS else "other"
                self._monitor.requests.labels(method, route, status).inc()
                self._monitor.seconds.labels(route).observe(seconds)
                if log.isEnabledFor(logging.DEBUG):
                    log.debug("%s %s: %d in %.0f ms", method, quote(scope["path"]), status, 1000 * seconds)
            await send(message)

        await self._app(scope, receive, count)
