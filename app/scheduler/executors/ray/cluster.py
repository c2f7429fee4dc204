"""Joining or starting a cluster, calling its nodes, and checking that they can do the work."""

import contextlib
import logging
import os
import secrets
import socket
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

import rlboard
from rlboard.app.scheduler.config import SupervisorConfig
from rlboard.app.scheduler.executors.ray import node
from rlboard.errors import InvalidInput, RlboardError, summarise
from rlboard.processes.cores import usable_cores
from rlboard.rundir.layout import DataFolder

NODE_ID = "ray.io/node-id"
"""The label by which a task is sent to a node, or kept from it."""
_ANSWER_SECONDS = 60.0
# Nothing large passes through Ray. This is about the least that it takes.
_OBJECT_STORE_BYTES = 100 << 20

log = logging.getLogger("rlboard")


class Reply(NamedTuple):
    node_id: str
    host: str
    fault: str | None
    """Why the node cannot do the work."""
    result: Any


def remote_call() -> Any:
    """A task that calls a function of `node` by name, and returns the fields of a `Reply`.

    A nested function is sent whole, so this one can also say that its node lacks rlboard.
    """
    version, folder, module = rlboard.__version__, os.getcwd(), node.__name__

    def call(name: str, *arguments: Any) -> tuple[str, str, str | None, Any]:
        import importlib

        here = ray.get_runtime_context().get_node_id(), socket.gethostname()
        try:
            if (found := importlib.import_module("rlboard").__version__) != version:
                return *here, f"has rlboard {found}, and not {version}", None
            functions = importlib.import_module(module)
        except ImportError as error:
            return *here, f"cannot import rlboard ({error})", None
        # Where --import looks first.
        with contextlib.suppress(OSError):
            os.chdir(folder)
        try:
            return *here, None, getattr(functions, name)(*arguments)
        except functions.Unfit as error:
            return *here, str(error), None

    # The jobs table says what runs again. Ray's process never touches a GPU, so it may be used again.
    return ray.remote(max_retries=0, max_calls=0)(call)


def _check_address(address: str) -> None:
    """Ray itself would try for minutes."""
    if address.startswith("ray://"):
        raise InvalidInput(
            "--ray-address", "Ray Client will not do; run on a node, and give HOST:PORT or auto"
        )
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InvalidInput("--ray-address", f"should be HOST:PORT or auto, got {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except OSError as error:
        raise RlboardError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


def connect(address: str | None) -> None:
    """With no address, it starts a cluster of this machine alone, which ends with this process."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address:
        _check_address(address)
    else:
        options |= {"num_cpus": usable_cores(), "object_store_memory": _OBJECT_STORE_BYTES}
        options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    try:
        # Ray puts the current folder first on its workers' path, where a stray random.py would hide Python's.
        with contextlib.chdir("/"):
            ray.init(address or "local", **options)
    except Exception as error:
        what = f"join the Ray cluster at {address}" if address else "start Ray"
        raise RlboardError(f"cannot {what}: {summarise(error)}") from error


def check_nodes(call: Any, training: SupervisorConfig) -> None:
    nodes = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]
    data, faults = training.data.path, []
    DataFolder(data).create()
    with tempfile.TemporaryDirectory(prefix=".check-", dir=data) as scratch:
        # As any run's folder is, and not private.
        Path(scratch).chmod(data.stat().st_mode)
        (question := Path(scratch, secrets.token_hex(8))).touch()
        replies = [Path(scratch, each["NodeID"]) for each in nodes]
        calls = [
            call.options(num_cpus=0, label_selector={NODE_ID: each["NodeID"]}).remote(
                "answer", question, reply, list(training.imports)
            )
            for each, reply in zip(nodes, replies, strict=True)
        ]
        ray.wait(calls, num_returns=len(calls), timeout=_ANSWER_SECONDS)
        for each, asked, reply in zip(nodes, calls, replies, strict=True):
            name = f"node {each['NodeManagerHostname']} ({each['NodeManagerAddress']})"
            try:
                fault = Reply(*ray.get(asked, timeout=0.1)).fault
            except RayError as error:
                # It may have died a moment ago. If not, it is checked when it is first given a run.
                log.warning("%s could not be checked: %s", name, type(error).__name__)
                continue
            if fault or not node.appears(reply):
                faults.append(f"{name} {fault or 'writes to a folder that this machine does not see'}")
    if faults:
        advice = f"Every node needs this rlboard, and {data} on shared storage at that same path"
        raise RlboardError(f"{'; '.join(faults)}. {advice}")
    cpus, gpus = (sum(each["Resources"].get(kind, 0) for each in nodes) for kind in ("CPU", "GPU"))
    log.info("Ray has %d nodes that train, with %d CPUs and %d GPUs", len(nodes), cpus, gpus)
