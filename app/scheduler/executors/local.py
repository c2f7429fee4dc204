"""Workers as processes on this machine, forked from a server that has already imported torch."""

import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from rlboard.rundir.layout import LOG
from rlboard.rundir.status import ProcessId

_ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Training yields to the server, so the dashboard stays quick with every core in use.
_NICENESS = 10


def _exit_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.killpg(0, signal.SIGKILL)


def _work(folder: Path, imports: Sequence[str], supervisor: ProcessId) -> None:
    # In a group of its own it misses the terminal's Ctrl-C, and can be ended along with its children.
    os.setsid()
    os.nice(_NICENESS)
    threading.Thread(target=_exit_with_supervisor, daemon=True).start()
    with (folder / LOG).open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    sys.stdout = open(1, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    del os.environ["PYTHONSAFEPATH"]
    stopped = pkgutil.resolve_name("rlboard.trainer.worker:work")(folder, imports, supervisor)
    sys.stdout.flush()
    if stopped:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    # At once, since a thread that the environment left running would otherwise hold the slot.
    os._exit(0)


class LocalWorker:
    def __init__(self, process: BaseProcess) -> None:
        self.process = process

    def exit_reason(self) -> str | None:
        code = self.process.exitcode
        if code is None:
            return None
        if code >= 0:
            return f"exited with status {code}"
        name = {each.value: each.name for each in signal.Signals}.get(-code, f"signal {-code}")
        return f"was killed by {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")

    def stop(self) -> None:
        self.process.terminate()

    def kill(self) -> None:
        self.process.kill()
        if self.process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join(5)


class LocalExecutor:
    def __init__(self, imports: Sequence[str]) -> None:
        self._imports = list(imports)
        self._identity = ProcessId.current()
        self._workers: list[LocalWorker] = []
        for name in _ONE_THREAD:
            os.environ.setdefault(name, "1")
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["rlboard.trainer.preload", __name__])
        # The fork server inherits this, so a Ctrl-C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        # Or a stray random.py in the current folder would be imported in place of Python's.
        os.environ["PYTHONSAFEPATH"] = "1"
        multiprocessing.forkserver.ensure_running()
        signal.signal(signal.SIGINT, handler)
        self._warming = threading.Thread(target=self._warm_up, daemon=True)
        self._warming.start()

    def _warm_up(self) -> None:
        # The first fork returns only once the imports are done. If they fail, the first run says why.
        with suppress(OSError, EOFError):
            self._context.Process(target=os.getpid).start()

    def ready(self) -> bool:
        return not self._warming.is_alive()

    def start(self, folder: Path) -> LocalWorker:
        process = self._context.Process(target=_work, args=(folder, self._imports, self._identity))
        process.start()
        self._workers.append(LocalWorker(process))
        return self._workers[-1]

    def wait(self, seconds: float) -> None:
        self._workers = [worker for worker in self._workers if worker.exit_reason() is None]
        multiprocessing.connection.wait([worker.process.sentinel for worker in self._workers], seconds)

    def close(self) -> None:
        """The fork server would exit by itself, but only after this process has."""
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=2)
