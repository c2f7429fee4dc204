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

NODE_ID = "ray.io/node-id"
"""The label by which a task is sent to a node, or kept from it."""
_ANSWER_SECONDS = 60.0
# Nothing large passes through Ray. This is about the least that it takes.
_OBJECT_STORE_BYTES = 100 << 20

log = logging.getLogger("rlboard")


class Reply(NamedTuple):
    """The result of a `remote_call`, and the node that it ran on."""

    node_id: str
    host: str
    problem: str | None
    """Why the node cannot do the work."""
    result: Any


def remote_call() -> Any:
    """Make a Ray task that calls a function of `node.py` by name, and returns the fields of a `Reply`.

    A nested function is sent whole, so this one can also report that its node lacks rlboard.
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
        except functions.NodeUnusable as error:
            return *here, str(error), None

    # The jobs table says what runs again. Ray's process never touches a GPU, so it may be used again.
    return ray.remote(max_retries=0, max_calls=0)(call)


def _check_address(address: str) -> None:
    """Refuse an address at which no cluster answers. Ray itself would try for minutes."""
    if address.startswith("ray://"):
        raise InvalidInput(
            "--ray-address", "Ray Client is not supported; run on a node, and give HOST:PORT or auto"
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
    """Join a cluster. With no address, start one of this machine alone, which ends with this process."""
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


def check_nodes(call: Any, config: SupervisorConfig) -> None:
    """Raise unless every node with CPUs has this rlboard, and reads and writes the same data folder."""
    nodes = [member for member in ray.nodes() if member["Alive"] and member["Resources"].get("CPU")]
    data, problems = config.data.path, []
    config.data.create()
    with tempfile.TemporaryDirectory(prefix=".check-", dir=data) as scratch:
        # As any run's folder is, and not private.
        Path(scratch).chmod(data.stat().st_mode)
        test_file = Path(scratch, secrets.token_hex(8))
        test_file.touch()
        replies = [Path(scratch, member["NodeID"]) for member in nodes]
        calls = [
            call.options(num_cpus=0, label_selector={NODE_ID: member["NodeID"]}).remote(
                "check_storage", test_file, reply, list(config.imports)
            )
            for member, reply in zip(nodes, replies, strict=True)
        ]
        ray.wait(calls, num_returns=len(calls), timeout=_ANSWER_SECONDS)
        for member, asked, reply in zip(nodes, calls, replies, strict=True):
            name = f"node {member['NodeManagerHostname']} ({member['NodeManagerAddress']})"
            try:
                problem = Reply(*ray.get(asked, timeout=0.1)).problem
            except RayError as error:
                # It may have died a moment ago. If not, it is checked when it is first given a run.
                log.warning("%s could not be checked: %s", name, type(error).__name__)
                continue
            if problem or not node.appears(reply):
                problems.append(f"{name} {problem or 'writes to a folder that this machine does not see'}")
    if problems:
        advice = f"Every node needs this rlboard, and {data} on shared storage at that same path"
        raise RlboardError(f"{'; '.join(problems)}. {advice}")
    cpus, gpus = (sum(member["Resources"].get(kind, 0) for member in nodes) for kind in ("CPU", "GPU"))
    log.info("Ray has %d nodes that train, with %d CPUs and %d GPUs", len(nodes), cpus, gpus)
