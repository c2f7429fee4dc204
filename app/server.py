"""`rlboard serve`: the index, the web application and a supervisor, started and stopped together."""

import ipaddress
import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import uvicorn
from sqlalchemy.exc import DatabaseError
from starlette.types import ASGIApp

from rlboard.app.db.engine import describe_trouble
from rlboard.app.index.poller import Poller
from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.watchdog import supervisor_process
from rlboard.app.services.disk.health import data_folder_warnings, read_only_reason
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.submitting.demo import queue_demo
from rlboard.app.services.weights.downloads import DownloadService
from rlboard.app.services.workspace import Workspace
from rlboard.app.web.application import create_app
from rlboard.app.web.auth.local_user import LocalUserCheck
from rlboard.app.web.auth.permissions import AuthConfig, Role, is_loopback
from rlboard.app.web.auth.sessions import Sessions
from rlboard.app.web.context import Context
from rlboard.app.web.write_counter import WriteCounter
from rlboard.errors import InvalidInput, RlboardError
from rlboard.rundir.address import announce_server
from rlboard.rundir.disk import keep_reserve
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.token import generate_token, new_token, stored_token
from rlboard.spec.env_trust import TrustPolicy
from rlboard.stats.confidence_intervals import t_quantile

_HOUSEKEEPING_SECONDS = 30.0
_EDITS_SECONDS = 1.0
_LAST_WRITE_SECONDS = 60

log = logging.getLogger("rlboard")


@dataclass(frozen=True)
class ServerConfig:
    """The options of `rlboard serve`."""

    supervisor: SupervisorConfig
    host: str
    port: int
    watch: Sequence[Path] = ()
    demo: bool = False
    root_path: str = ""
    keys: Mapping[str, str] | None = None
    hosts: Sequence[str] = ()
    allow_paths: Sequence[Path] = ()

    @property
    def data(self) -> DataFolder:
        return self.supervisor.data


class HttpServer(uvicorn.Server):
    """Answers on a socket that is already listening, until a signal comes or `should_exit` is set."""

    def __init__(self, config: uvicorn.Config, context: Context, listener: socket.socket) -> None:
        super().__init__(config)
        self.context, self.url, self._listener = context, _url(listener), listener
        self._writes = config.app = WriteCounter(cast(ASGIApp, config.app))

    def answer_requests(self) -> None:
        self.run([self._listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End the streams and queries that requests wait on, so that they do not hold up the exit."""
        self.context.events.close()
        self.context.page_updates.close()
        self.context.workspace.interrupt()
        if self._writes.count:
            # Its thread would finish the change anyway, after the client had been told that it failed.
            self.config.timeout_graceful_shutdown = _LAST_WRITE_SECONDS
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise RlboardError(f"cannot listen on {host} port {port}: {cause}; see --host and --port") from error
    # Inherited by each connection. Without it, every answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        host = "::1" if address.version == 6 else "127.0.0.1"
    return f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"


def _take_token(name: str) -> str | None:
    """Read a token from the environment, and remove it there, where users' code would see it."""
    token = os.environ.pop(name, None)
    if token and not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise InvalidInput(name, "should be ASCII with no spaces, so that it fits in a header")
    if token and len(token) < 16:
        log.warning("%s is short enough to be guessed; use 16 characters or more", name)
    return token


def _own_token(data: DataFolder, is_needed: bool) -> str:
    """Load or make the data folder's token. It is logged only if the server's own user needs it too."""
    try:
        token, where = stored_token(data) or generate_token(data), f"kept in {data.token}"
    except OSError as error:
        token, where = new_token(), f"until a restart, since {data.token} cannot be written: {error.strerror}"
    if is_needed:
        log.info("the token is %s (%s)", token, where)
    else:
        log.info("other users of this machine need a token (%s)", where)
    return token


def _auth_config(config: ServerConfig, listener: socket.socket) -> AuthConfig:
    full, read = _take_token("RLBOARD_TOKEN"), _take_token("RLBOARD_READ_TOKEN")
    host = listener.getsockname()[0]
    local_users = LocalUserCheck(host) if full is None and not read and is_loopback(host) else None
    if local_users and not local_users.is_supported:
        log.warning("this system does not say which user a connection is from, so all need the token")
        local_users = None
    tokens: dict[Role, str] = {"full": full or _own_token(config.data, is_needed=local_users is None)}
    if read == tokens["full"]:
        raise InvalidInput("RLBOARD_READ_TOKEN", "is the same as the token with full access")
    if read:
        tokens["read"] = read
    return AuthConfig(
        tokens,
        local_users,
        Sessions(config.data.logouts),
        [host.lower().strip("[]") for host in config.hosts],
        config.host.lower(),
        str(config.data.path),
    )


@contextmanager
def open_context(workspace: Workspace) -> Iterator[Context]:
    """Build the services, over an index that follows the files until the block ends."""
    # The t distribution's import is slow, and is better paid for early than by the first leaderboard.
    with closing(Poller(workspace.index, after_first_scan=lambda: t_quantile(1))) as poller:
        context = Context(workspace, RunService(workspace), DownloadService(workspace.index), poller.ready)
        workspace.index.listeners += [context.events.publish, context.page_updates.notify]
        yield context


@contextmanager
def _logging_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        log.warning("%s", describe_trouble(error))
    except (RlboardError, OSError) as error:
        log.warning("%s", error)


def _housekeeping(context: Context, demo: bool, stopping: threading.Event) -> None:
    """Every half minute, refill the disk's reserve, and reconcile the runs' states with the queue."""
    context.ready.wait()
    with _logging_errors():
        context.runs.control.reconcile_with_queue()
        if demo:
            queue_demo(context.workspace)
    while not stopping.wait(_HOUSEKEEPING_SECONDS):
        keep_reserve(context.workspace.data.path)
        with _logging_errors():
            context.runs.control.reconcile_with_queue()


def _start_probe(context: Context) -> None:
    """Start the process that inspects environments, so that the first submission need not wait for it."""
    context.ready.wait()
    with _logging_errors():
        context.workspace.probe.load_imports()


def _follow_edits(context: Context, stopping: threading.Event) -> None:
    """Poll for what other processes change outside the runs' folders, and update the open pages."""
    workspace, shown, studies = context.workspace, list[str](), 0
    while not stopping.wait(_EDITS_SECONDS):
        # A look replaces its study's file, and may change no run.
        with suppress(OSError):
            if (changed_at := workspace.data.studies.stat().st_mtime_ns) != studies:
                studies = changed_at
                context.page_updates.notify(None)
        if (current := data_folder_warnings(workspace.data, workspace.database)) != shown:
            shown = current
            context.page_updates.notify(None)
        # Trouble with the database is reported by whatever writes to it.
        with suppress(DatabaseError, OSError, RlboardError):
            workspace.load_edits()


@contextmanager
def open_server(config: ServerConfig) -> Iterator[HttpServer]:
    """Start everything but the answering of requests, and stop it all at the end of the block."""
    supervisor, data = config.supervisor, config.data
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(config.host, config.port))
        auth = _auth_config(config, listener)
        trust = TrustPolicy.allowing(supervisor.imports, config.allow_paths, data.path)
        workspace = stack.enter_context(
            closing(
                Workspace(
                    data,
                    config.watch,
                    supervisor.imports,
                    serving=True,
                    keys=config.keys,
                    trust=trust,
                    scripts=supervisor.scripts,
                )
            )
        )
        if supervisor.imports:
            workspace.probe.load_imports()
        context = stack.enter_context(open_context(workspace))
        if read_only := read_only_reason(data, workspace.database):
            log.warning("nothing can be changed or trained, since %s", read_only)
            supervisor = replace(supervisor, slots=0)
        else:
            keep_reserve(data.path)
        if supervisor.slots:
            stack.enter_context(supervisor_process(supervisor))
        url = _url(listener)
        stack.enter_context(announce_server(data, url))
        stopping = threading.Event()
        stack.callback(stopping.set)
        if not read_only:
            threading.Thread(target=_housekeeping, args=(context, config.demo, stopping), daemon=True).start()
        threading.Thread(target=_follow_edits, args=(context, stopping), daemon=True).start()
        http_config = uvicorn.Config(
            create_app(context, auth, workspace.limits.streams),
            root_path=config.root_path,
            log_level="warning",
            lifespan="off",
            # AuthMiddleware applies them itself, after noting the socket's real peer.
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        is_on_ray = supervisor.slots and supervisor.executor == "ray"
        slots = "training on Ray" if is_on_ray else f"{supervisor.slots} training slots"
        log.info("rlboard is at %s, with %s and its data in %s", url, slots, data.path)
        yield HttpServer(http_config, context, listener)


def serve(config: ServerConfig) -> None:
    """Run the server until SIGINT or SIGTERM."""
    # uvicorn raises the signal again once it has stopped. SIGTERM would then skip the clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), open_server(config) as server:
        threading.Thread(target=_start_probe, args=(server.context,), daemon=True).start()
        server.answer_requests()
