"""What runs on a node, in one of Ray's processes. Ray uses those again, so each keeps a warm fork server."""

import multiprocessing.connection
import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from ray.exceptions import RayError

from rlboard.app.scheduler.executors.forks import ForkedWorker, Forks
from rlboard.app.scheduler.executors.ray.board import CONTACT_SECONDS, REPORT_SECONDS, Order, Report
from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import refresh_folder, sync
from rlboard.rundir.layout import CONFIG, LOG, METRICS
from rlboard.rundir.worker_log import trim_log

_APPEARING_SECONDS = 3.0
_FLUSH_SECONDS = 0.5


class Unfit(Exception):
    """This node cannot train the service's runs."""


def appears(path: Path) -> bool:
    """A network file system may take a moment to show what another machine has made."""
    deadline = time.monotonic() + _APPEARING_SECONDS
    while time.monotonic() < deadline:
        for folder in (path.parent.parent, path.parent):
            refresh_folder(folder)
        if os.access(path, os.R_OK):
            return True
        time.sleep(0.1)
    return False


def _check(path: Path, imports: list[str]) -> None:
    if not appears(path):
        raise Unfit("does not see the data folder")
    if not os.access(path.parent, os.W_OK):
        raise Unfit("may not write to the data folder")
    for module in imports:
        if module.endswith(".py") and not Path(module).is_file():
            raise Unfit(f"does not see {module}, which --import names")


def answer(question: Path, reply: Path, imports: list[str]) -> None:
    """Shows that the node reads and writes the very folder that the supervisor does."""
    _check(question, imports)
    reply.touch()


@contextmanager
def _without_main() -> Iterator[None]:
    """A fork would run the main module again, which here is Ray's, and slow to import."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@cache
def _forks(*imports: str) -> Forks:
    return Forks(imports)


class _Task:
    def __init__(self, board: Any, ticket: int, folder: Path) -> None:
        self._board, self._ticket, self._folder = board, ticket, folder
        self._host, self._sizes, self._flush_at = socket.gethostname(), dict[str, int](), 0.0

    def _ask(self, *facts: Any) -> Order | None:
        with suppress(RayError):
            reply = self._board.report.remote(self._ticket, Report(self._host, *facts))
            order: Order | None = ray.get(reply, timeout=CONTACT_SECONDS)
            return order
        return None

    def _flush(self) -> None:
        """A network file system holds appended lines back, for as long as half a minute."""
        trim_log(self._folder)
        for name in (METRICS, LOG):
            with suppress(OSError):
                if (size := (self._folder / name).stat().st_size) != self._sizes.get(name):
                    self._sizes[name] = size
                    sync(self._folder / name)

    def _watch(self, worker: ForkedWorker, helper: ThreadPoolExecutor) -> str:
        is_stopping, flushing = False, None
        while (reason := worker.exit_reason()) is None:
            order = self._ask(worker.identity, worker.liveness())
            if order is None:
                return "lost touch with its supervisor"
            if order is Order.SHOW_STACK_AND_KILL:
                worker.show_stack()
            if order >= Order.KILL:
                return "was killed"
            if order is Order.STOP and not is_stopping:
                is_stopping = True
                worker.stop()
            multiprocessing.connection.wait([worker.process.sentinel], REPORT_SECONDS)
            # In a thread, since storage that stalls must not make the node look dead.
            if time.monotonic() >= self._flush_at and (flushing is None or flushing.done()):
                self._flush_at, flushing = time.monotonic() + _FLUSH_SECONDS, helper.submit(self._flush)
        return reason

    def run(self, forks: Forks, supervisor: ProcessId) -> str:
        gpus = ray.get_runtime_context().get_accelerator_ids().get("GPU", [])
        with ThreadPoolExecutor(1) as helper, _without_main():
            starting = helper.submit(forks.start, self._folder, supervisor, None, ",".join(gpus))
            try:
                # The first fork takes seconds, while its server imports torch.
                while not wait([starting], REPORT_SECONDS / 5).done:
                    self._ask()
                return self._watch(starting.result(), helper)
            finally:
                starting.result().kill()


def train(board: Any, ticket: int, folder: Path, imports: list[str], supervisor: ProcessId) -> str:
    """Returns how the worker ended."""
    _check(folder / CONFIG, imports)
    return _Task(board, ticket, folder).run(_forks(*imports), supervisor)
