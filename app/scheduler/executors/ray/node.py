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

from rlboard.app.scheduler.executors.fork_server import ForkedWorker, ForkServer
from rlboard.app.scheduler.executors.ray.mailbox import CONTACT_SECONDS, REPORT_SECONDS, Instruction, Report
from rlboard.processes.identity import ProcessId
from rlboard.rundir.atomic import refresh_folder, sync
from rlboard.rundir.layout import CONFIG, LOG, METRICS
from rlboard.rundir.worker_log import trim_log

_APPEARING_SECONDS = 3.0
_FLUSH_SECONDS = 0.5


class NodeUnusable(Exception):
    """This node cannot train the service's runs."""


def appears(path: Path) -> bool:
    """Wait a little for a path that another machine has made, and return whether it became readable."""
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
        raise NodeUnusable("does not see the data folder")
    if not os.access(path.parent, os.W_OK):
        raise NodeUnusable("may not write to the data folder")
    for module in imports:
        if module.endswith(".py") and not Path(module).is_file():
            raise NodeUnusable(f"does not see {module}, which --import names")


def check_storage(test_file: Path, reply: Path, imports: list[str]) -> None:
    """Read the supervisor's `test_file` and create `reply`, to show that both use the same folder."""
    _check(test_file, imports)
    reply.touch()


@contextmanager
def _without_main() -> Iterator[None]:
    """Hide the main module, which a fork would run again. Here it is Ray's, and slow to import."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@cache
def _fork_server(*imports: str) -> ForkServer:
    return ForkServer(imports)


class _WorkerMonitor:
    """Forks a worker, reports on it to the mailbox, and carries out the supervisor's instructions."""

    def __init__(self, mailbox: Any, task_id: int, folder: Path) -> None:
        self._mailbox, self._task_id, self._folder = mailbox, task_id, folder
        self._host = socket.gethostname()
        self._sizes: dict[str, int] = {}
        self._flush_at = 0.0

    def _report(self, *fields: Any) -> Instruction | None:
        with suppress(RayError):
            reply = self._mailbox.report.remote(self._task_id, Report(self._host, *fields))
            instruction: Instruction | None = ray.get(reply, timeout=CONTACT_SECONDS)
            return instruction
        return None

    def _flush(self) -> None:
        """Sync the metrics and the log. A network file system holds appends back for up to half a minute."""
        trim_log(self._folder)
        for name in (METRICS, LOG):
            with suppress(OSError):
                if (size := (self._folder / name).stat().st_size) != self._sizes.get(name):
                    self._sizes[name] = size
                    sync(self._folder / name)

    def _watch(self, worker: ForkedWorker, helper: ThreadPoolExecutor) -> str:
        is_stopping, flushing = False, None
        while (reason := worker.exit_reason()) is None:
            instruction = self._report(worker.identity, worker.liveness())
            if instruction is None:
                return "lost touch with its supervisor"
            if instruction is Instruction.SHOW_STACK_AND_KILL:
                worker.show_stack()
            if instruction >= Instruction.KILL:
                return "was killed"
            if instruction is Instruction.STOP and not is_stopping:
                is_stopping = True
                worker.stop()
            multiprocessing.connection.wait([worker.process.sentinel], REPORT_SECONDS)
            # In a thread, since storage that stalls must not make the node look dead.
            if time.monotonic() >= self._flush_at and (flushing is None or flushing.done()):
                self._flush_at = time.monotonic() + _FLUSH_SECONDS
                flushing = helper.submit(self._flush)
        return reason

    def run(self, fork_server: ForkServer, supervisor: ProcessId) -> str:
        gpus = ray.get_runtime_context().get_accelerator_ids().get("GPU", [])
        with ThreadPoolExecutor(1) as helper, _without_main():
            starting = helper.submit(fork_server.start, self._folder, supervisor, None, ",".join(gpus))
            try:
                # The first fork takes seconds, while its server imports torch.
                while not wait([starting], REPORT_SECONDS / 5).done:
                    self._report()
                return self._watch(starting.result(), helper)
            finally:
                starting.result().kill()


def train(mailbox: Any, task_id: int, folder: Path, imports: list[str], supervisor: ProcessId) -> str:
    """Run one attempt at the run in `folder`, and return how its worker ended."""
    _check(folder / CONFIG, imports)
    return _WorkerMonitor(mailbox, task_id, folder).run(_fork_server(*imports), supervisor)
