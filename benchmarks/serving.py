"""Starting servers on loopback for a benchmark."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx

START_POLL_SECONDS = 0.1


class Started(NamedTuple):
    url: str
    pid: int
    at: float


def wait_until(condition: Callable[[], object], seconds: float = 600, pause: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(pause)
    raise TimeoutError


@contextmanager
def process_on_free_port(command: Sequence[str]) -> Iterator[Started]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    at = time.perf_counter()
    process = subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"], stderr=subprocess.DEVNULL)
    try:
        yield Started(f"http://127.0.0.1:{port}", process.pid, at)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def rlboard_server(data: Path, *options: str) -> Iterator[Started]:
    command = [sys.executable, "-m", "rlboard", "serve", f"--data={data}", *options]
    with httpx.Client() as http, process_on_free_port(command) as started:
        wait_until(lambda: http.get(f"{started.url}/healthz").is_success, pause=START_POLL_SECONDS)
        yield started
