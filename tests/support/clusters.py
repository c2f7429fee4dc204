"""Real Ray clusters on this machine. Ray contacts outside addresses as it starts, so it gets no network."""

import ctypes
import fcntl
import json
import os
import secrets
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

_NETWORK_NAMESPACE, _SET_FLAGS, _UP = 0x40000000, 0x8914, 1
_STORE = 10**8
ADDRESS = "127.0.0.1:6379"


class NoNamespace(Exception):
    pass


@contextmanager
def loopback_only():
    """Puts this thread, and whatever it starts, in a network of its own. Yields variables for Ray."""
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform != "linux":
        raise NoNamespace("only Linux has network namespaces")
    with Path("/proc/thread-self/ns/net").open() as before, tempfile.TemporaryDirectory(prefix="ray") as home:
        if libc.unshare(_NETWORK_NAMESPACE):
            raise NoNamespace(f"no network namespace can be made: {os.strerror(ctypes.get_errno())}")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            assert [name for name, addresses in _addresses().items() if addresses] == ["lo"]
            Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
            yield {
                "HOME": home,
                "RAY_TMPDIR": home,
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": secrets.token_hex(32),
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            }
        finally:
            assert libc.setns(before.fileno(), _NETWORK_NAMESPACE) == 0


def _addresses():
    internet = (socket.AF_INET, socket.AF_INET6)
    return {
        name: [each for each in all_ if each.family in internet]
        for name, all_ in psutil.net_if_addrs().items()
    }


class Cluster:
    """Each node but the head has a host name, process ids and mounts of its own, as another machine would."""

    def __init__(self, variables):
        assert [name for name, addresses in _addresses().items() if addresses] == ["lo"]
        self._variables, self._nodes, self._stack = variables, {}, ExitStack()

    def add_head(self, cpus):
        """It is this machine, where the supervisor is too."""
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--head", "--port=6379"]
        options = [f"--num-cpus={cpus}", f"--object-store-memory={_STORE}", "--include-dashboard=false"]
        self._start("head", [*command, *options])

    def add(self, name, blind_to=None, **resources):
        """`blind_to` is a folder that the node does not share."""
        params = {"gcs_address": ADDRESS, "node_ip_address": f"127.0.0.{len(self._nodes) + 1}", **resources}
        params |= {"object_store_memory": _STORE, "min_worker_port": 0, "max_worker_port": 0}
        steps = [["hostname", name], *[["mount", "-t", "tmpfs", "none", str(blind_to)]] * bool(blind_to)]
        steps.append(
            ["exec", sys.executable, "-P", str(Path(__file__).with_name("ray_node.py")), json.dumps(params)]
        )
        apart = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]
        self._start(name, [*apart, "sh", "-c", " && ".join(map(shlex.join, steps))])

    def _start(self, name, command):
        log = Path(self._variables["HOME"], f"{name}.log")
        with log.open("w") as file:
            node = self._nodes[name] = subprocess.Popen(
                command,
                env=os.environ | self._variables | {"PYTHONUNBUFFERED": "1"},
                cwd="/",
                stdout=file,
                stderr=file,
            )
        self._stack.callback(self.kill, name)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def kill(self, name):
        """Every process of the node at once."""
        if (node := self._nodes[name]).poll() is None:
            for process in psutil.Process(node.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            node.kill()
            node.wait()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._stack.close()
