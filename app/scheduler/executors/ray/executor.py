"""The supervisor's side of Ray: a task for each job, and what is last known of it."""

import itertools
import logging
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, WorkerCrashedError

from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.executors.protocol import ExecutorLost, Liveness
from rlboard.app.scheduler.executors.ray.cluster import NODE_ID, Reply, check_nodes, connect, remote_call
from rlboard.app.scheduler.executors.ray.mailbox import SILENCE_SECONDS, Instruction, Mailbox, Report
from rlboard.processes.identity import ProcessId
from rlboard.rundir.layout import CONFIG
from rlboard.spec.resources import Needs, Offer

MOST_WAITING = 16
"""Tasks with the same needs that no node has taken. Ray's autoscaler sees those; the rest stay queued."""
_EXCLUDED_SECONDS = 60.0

log = logging.getLogger("rlboard")


def _cpus(needs: Needs) -> int:
    """A CPU for each environment process, but no more than a node has, or the run would wait for ever.

    The worker waits while they step, so its own threads use the same CPUs.
    """
    if needs.env_processes <= needs.cpus:
        return needs.cpus
    sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    return max(needs.cpus, min(needs.env_processes, int(max(sizes, default=0))))


def _gpus(needs: Needs) -> float:
    return needs.gpus or float(needs.wants_gpu)


class RayWorker:
    """A `Worker` that is a Ray task. Its instruction reaches the node through the mailbox."""

    def __init__(self, folder: Path, needs: Needs) -> None:
        self.folder, self.needs, self.cpus = folder, needs, _cpus(needs)
        self.instruction = Instruction.CONTINUE
        self.task: Any = None
        self.outcome: Future[Any] = Future()
        self.report: Report | None = None
        self.reason: str | None = None

    @property
    def identity(self) -> ProcessId | None:
        return self.report.identity if self.report else None

    @property
    def waiting_for(self) -> str | None:
        needs = self.needs
        amounts = {"CPU": self.cpus, "GPU": _gpus(needs), "MB of memory": needs.memory_mb}
        wanted = ", ".join(f"{amount:,g} {unit}" for unit, amount in amounts.items() if amount)
        return None if self.report else f"a Ray node that has {wanted} free"

    def exit_reason(self) -> str | None:
        return self.reason

    def liveness(self) -> Liveness:
        return (self.report or Report("")).liveness

    def show_stack(self) -> None:
        self.instruction = Instruction.SHOW_STACK_AND_KILL

    def stop(self) -> None:
        self.instruction = max(self.instruction, Instruction.STOP)

    def kill(self) -> None:
        """Kill the worker. One with no process never had the lease, so its task is simply cancelled."""
        self.instruction = max(self.instruction, Instruction.KILL)
        if self.reason is None and self.identity is None:
            self.reason = "was never started"
            ray.cancel(self.task)


class RayExecutor:
    """An `Executor` that submits each attempt to a Ray cluster."""

    offer = Offer(is_cluster=True)

    def __init__(self, config: SupervisorConfig) -> None:
        connect(config.ray_address)
        self._config, self._identity = config, ProcessId.current()
        self._call = remote_call()
        check_nodes(self._call, config)
        here = {NODE_ID: ray.get_runtime_context().get_node_id()}
        self._mailbox = ray.remote(num_cpus=0, label_selector=here, max_concurrency=10_000)(Mailbox).remote()
        self._workers: dict[int, RayWorker] = {}
        self._task_ids = itertools.count()
        self._excluded_until: dict[str, float] = {}
        self._reports: dict[int, tuple[Report, float]] = {}
        self._woken, self._closing = threading.Event(), threading.Event()
        self._failure: RayError | None = None
        self._relay = threading.Thread(target=self._exchange, name="ray", daemon=True)
        self._relay.start()

    def _exchange(self) -> None:
        """Talk to the mailbox. This is a thread, so that a slow database does not cut the workers off."""
        try:
            while not self._closing.is_set():
                workers = self._workers.copy().items()
                instructions = {key: worker.instruction for key, worker in workers if worker.instruction}
                self._reports = ray.get(self._mailbox.exchange.remote(instructions))
                self._woken.set()
        except RayError as error:
            self._failure = error

    def has_room(self, needs: Needs) -> bool:
        waiting = (
            worker for worker in self._workers.values() if worker.report is None and worker.reason is None
        )
        return sum(worker.needs == needs for worker in waiting) < MOST_WAITING

    def start(self, folder: Path, needs: Needs) -> RayWorker:
        return self._submit(RayWorker(folder, needs))

    def _submit(self, worker: RayWorker) -> RayWorker:
        needs, task_id = worker.needs, next(self._task_ids)
        excluded = [node for node, until in self._excluded_until.items() if time.monotonic() < until]
        worker.task = self._call.options(
            name=worker.folder.name,
            num_cpus=worker.cpus,
            num_gpus=_gpus(needs),
            memory=(needs.memory_mb or 0) * 10**6,
            label_selector={NODE_ID: f"!in({','.join(excluded)})"} if excluded else None,
        ).remote("train", self._mailbox, task_id, worker.folder, list(self._config.imports), self._identity)
        worker.outcome = worker.task.future()
        worker.outcome.add_done_callback(lambda _: self._woken.set())
        self._workers[task_id] = worker
        return worker

    def _exit_reason(self, worker: RayWorker) -> str | None:
        """How a finished task ended. None if its node was unusable, and it has been submitted again."""
        node = f"node {worker.report.host}" if worker.report else "its node"
        try:
            reply = Reply(*worker.outcome.result())
        except OutOfMemoryError:
            return f"was killed by Ray, as {node} ran out of memory"
        except (NodeDiedError, WorkerCrashedError):
            return f"was lost with {node}, or with Ray's process there"
        except RayError as error:
            return f"failed in Ray on {node} ({str(error).strip().splitlines()[-1]})"
        if not reply.problem:
            return str(reply.result)
        if not (worker.folder / CONFIG).exists():
            return f"found no {CONFIG}"
        if time.monotonic() >= self._excluded_until.get(reply.node_id, 0):
            log.warning("node %s %s, so it gets no runs for a minute", reply.host, reply.problem)
        self._excluded_until[reply.node_id] = time.monotonic() + _EXCLUDED_SECONDS
        self._submit(worker)
        return None

    def wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.clear()
        if self._failure:
            raise ExecutorLost(f"the Ray cluster is gone ({type(self._failure).__name__})")
        reports = self._reports
        for task_id, worker in list(self._workers.items()):
            worker.report, age = reports.get(task_id, (worker.report, SILENCE_SECONDS + 1))
            if worker.outcome.done():
                del self._workers[task_id]
                worker.reason = worker.reason or self._exit_reason(worker)
            elif worker.report and age > SILENCE_SECONDS and not worker.reason:
                worker.reason = f"was lost, as node {worker.report.host} stopped answering"
                worker.kill()

    def close(self) -> None:
        self._closing.set()
        self._relay.join(5)
        ray.shutdown()
