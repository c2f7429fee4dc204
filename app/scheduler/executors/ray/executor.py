"""The supervisor's side: a task for each job, and what is last known of it."""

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
from rlboard.app.scheduler.executors.ray.board import SILENCE_SECONDS, Board, Order, Report
from rlboard.app.scheduler.executors.ray.cluster import NODE_ID, Reply, check_nodes, connect, remote_call
from rlboard.processes.identity import ProcessId
from rlboard.rundir.layout import CONFIG
from rlboard.spec.resources import Needs, Offer

MOST_WAITING = 16
"""Tasks with the same needs that no node has taken. Ray's autoscaler sees those; the rest stay queued."""
_SHUNNED_SECONDS = 60.0

log = logging.getLogger("rlboard")


def _gpus(needs: Needs) -> float:
    return needs.gpus or float(needs.wants_gpu)


class RayWorker:
    def __init__(self, folder: Path, needs: Needs) -> None:
        self.folder, self.needs, self.order = folder, needs, Order.CARRY_ON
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
        amounts = {"CPU": needs.cpus, "GPU": _gpus(needs), "MB of memory": needs.memory_mb}
        wanted = ", ".join(f"{amount:,g} {unit}" for unit, amount in amounts.items() if amount)
        return None if self.report else f"a Ray node that has {wanted} free"

    def exit_reason(self) -> str | None:
        return self.reason

    def liveness(self) -> Liveness:
        return (self.report or Report("")).signs

    def show_stack(self) -> None:
        self.order = Order.SHOW_STACK_AND_KILL

    def stop(self) -> None:
        self.order = max(self.order, Order.STOP)

    def kill(self) -> None:
        """One with no process was never named, so it can have written nothing."""
        self.order = max(self.order, Order.KILL)
        if self.reason is None and self.identity is None:
            self.reason = "was never started"
            ray.cancel(self.task)


class RayExecutor:
    offer = Offer(is_cluster=True)

    def __init__(self, training: SupervisorConfig) -> None:
        connect(training.ray_address)
        self._training, self._identity, self._call = training, ProcessId.current(), remote_call()
        check_nodes(self._call, training)
        here = {NODE_ID: ray.get_runtime_context().get_node_id()}
        self._board = ray.remote(num_cpus=0, label_selector=here, max_concurrency=10_000)(Board).remote()
        self._workers: dict[int, RayWorker] = {}
        self._tickets, self._shunned = itertools.count(), dict[str, float]()
        self._reports: dict[int, tuple[Report, float]] = {}
        self._woken, self._closing = threading.Event(), threading.Event()
        self._failure: RayError | None = None
        self._relay = threading.Thread(target=self._exchange, name="ray", daemon=True)
        self._relay.start()

    def _exchange(self) -> None:
        """In a thread, so that workers go on while the supervisor waits for its database."""
        try:
            while not self._closing.is_set():
                orders = {ticket: each.order for ticket, each in self._workers.copy().items() if each.order}
                self._reports = ray.get(self._board.exchange.remote(orders))
                self._woken.set()
        except RayError as error:
            self._failure = error

    def has_room(self, needs: Needs) -> bool:
        waiting = (each for each in self._workers.values() if each.report is None and each.reason is None)
        return sum(each.needs == needs for each in waiting) < MOST_WAITING

    def start(self, folder: Path, needs: Needs) -> RayWorker:
        return self._submit(RayWorker(folder, needs))

    def _submit(self, worker: RayWorker) -> RayWorker:
        needs, ticket = worker.needs, next(self._tickets)
        shunned = [node for node, until in self._shunned.items() if time.monotonic() < until]
        worker.task = self._call.options(
            name=worker.folder.name,
            num_cpus=needs.cpus,
            num_gpus=_gpus(needs),
            memory=(needs.memory_mb or 0) * 10**6,
            label_selector={NODE_ID: f"!in({','.join(shunned)})"} if shunned else None,
        ).remote("train", self._board, ticket, worker.folder, list(self._training.imports), self._identity)
        worker.outcome = worker.task.future()
        worker.outcome.add_done_callback(lambda _: self._woken.set())
        self._workers[ticket] = worker
        return worker

    def _conclude(self, worker: RayWorker) -> str | None:
        """How it ended. None if its node was unfit, and it has been handed to Ray again."""
        node = f"node {worker.report.host}" if worker.report else "its node"
        try:
            reply = Reply(*worker.outcome.result())
        except OutOfMemoryError:
            return f"was killed by Ray, as {node} ran out of memory"
        except (NodeDiedError, WorkerCrashedError):
            return f"was lost with {node}, or with Ray's process there"
        except RayError as error:
            return f"failed in Ray on {node} ({str(error).strip().splitlines()[-1]})"
        if not reply.fault:
            return str(reply.result)
        if not (worker.folder / CONFIG).exists():
            return f"found no {CONFIG}"
        if time.monotonic() >= self._shunned.get(reply.node_id, 0):
            log.warning("node %s %s, so it gets no runs for a minute", reply.host, reply.fault)
        self._shunned[reply.node_id] = time.monotonic() + _SHUNNED_SECONDS
        self._submit(worker)
        return None

    def wait(self, seconds: float) -> None:
        self._woken.wait(seconds)
        self._woken.clear()
        if self._failure:
            raise ExecutorLost(f"the Ray cluster is gone ({type(self._failure).__name__})")
        reports = self._reports
        for ticket, worker in list(self._workers.items()):
            worker.report, age = reports.get(ticket, (worker.report, SILENCE_SECONDS + 1))
            if worker.outcome.done():
                del self._workers[ticket]
                worker.reason = worker.reason or self._conclude(worker)
            elif worker.report and age > SILENCE_SECONDS and not worker.reason:
                worker.reason = f"was lost, as node {worker.report.host} stopped answering"
                worker.kill()

    def close(self) -> None:
        self._closing.set()
        self._relay.join(5)
        ray.shutdown()
