"""Workers on this machine, each with its turn on a GPU if there are any."""

import multiprocessing.connection
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.executors.forks import ForkedWorker, Forks
from rlboard.app.scheduler.gpus import choose_gpu, visible_devices, waits_for_gpu
from rlboard.processes.identity import ProcessId
from rlboard.rundir.worker_log import trim_log
from rlboard.spec.resources import Needs, Offer


class LocalExecutor:
    def __init__(self, training: SupervisorConfig) -> None:
        self._forks, self._identity = Forks(training.imports), ProcessId.current()
        self._workers: dict[ForkedWorker, tuple[int | None, Needs]] = {}
        self.offer: Offer | None = None
        threading.Thread(target=self._warm_up, daemon=True).start()

    def _warm_up(self) -> None:
        self.offer = Offer(self._forks.gpu_memories())

    def _gpu_for(self, needs: Needs) -> int | None:
        taken = [place for worker, place in self._workers.items() if worker.exit_reason() is None]
        return choose_gpu(self.offer or Offer(), taken, needs)

    def has_room(self, needs: Needs) -> bool:
        return not waits_for_gpu(self.offer or Offer(), needs) or self._gpu_for(needs) is not None

    def start(self, folder: Path, needs: Needs) -> ForkedWorker:
        gpu = self._gpu_for(needs)
        worker = self._forks.start(folder, self._identity, gpu, visible_devices(self.offer or Offer(), gpu))
        self._workers[worker] = gpu, needs
        return worker

    def wait(self, seconds: float) -> None:
        for worker in self._workers:
            trim_log(worker.folder)
        self._workers = {each: place for each, place in self._workers.items() if each.exit_reason() is None}
        multiprocessing.connection.wait([worker.process.sentinel for worker in self._workers], seconds)

    def close(self) -> None:
        """The fork server would exit by itself, but only after this process has."""
        children = psutil.Process().children(recursive=True)
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=2)
