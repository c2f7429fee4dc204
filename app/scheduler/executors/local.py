"""The executor for this machine."""

import multiprocessing.connection
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.executors.fork_server import ForkedWorker, ForkServer, ScriptJob
from rlboard.app.scheduler.gpus import choose_gpu, visible_devices, waits_for_gpu
from rlboard.processes.identity import ProcessId
from rlboard.rundir.worker_log import trim_log
from rlboard.spec.resources import Needs, Offer


class LocalExecutor:
    """An `Executor` that forks workers on this machine, and shares its GPUs among them."""

    def __init__(self, config: SupervisorConfig) -> None:
        self._fork_server = ForkServer(config.imports, has_scripts=bool(config.scripts))
        self._identity = ProcessId.current()
        self._workers: dict[ForkedWorker, tuple[int | None, Needs]] = {}
        self._scripts, self._grace_seconds = config.scripts, config.failures.grace_seconds
        self.offer: Offer | None = None
        threading.Thread(target=self._warm_up, daemon=True).start()

    def _warm_up(self) -> None:
        self.offer = Offer(self._fork_server.gpu_memories(), scripts=tuple(self._scripts))

    def _gpu_for(self, needs: Needs) -> int | None:
        taken = [assignment for worker, assignment in self._workers.items() if worker.exit_reason() is None]
        return choose_gpu(self.offer or Offer(), taken, needs)

    def has_room(self, needs: Needs) -> bool:
        return not waits_for_gpu(self.offer or Offer(), needs) or self._gpu_for(needs) is not None

    def start(self, folder: Path, needs: Needs) -> ForkedWorker:
        gpu = self._gpu_for(needs)
        visible_gpus = visible_devices(self.offer or Offer(), gpu)
        script = ScriptJob(self._scripts[needs.script], self._grace_seconds) if needs.script else None
        worker = self._fork_server.start(folder, self._identity, gpu, visible_gpus, script)
        self._workers[worker] = gpu, needs
        return worker

    def wait(self, seconds: float) -> None:
        for worker in list(self._workers):
            trim_log(worker.folder)
            if worker.exit_reason() is not None:
                del self._workers[worker]
        multiprocessing.connection.wait([worker.process.sentinel for worker in self._workers], seconds)

    def close(self) -> None:
        """Kill the fork server, which by itself would exit only after this process has."""
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=2)
