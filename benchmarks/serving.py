"""Starting servers on loopback for a benchmark."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil


@dataclass
class Started:
    url: str
    pid: int
    at: float
    _peaks: dict[int, int] = field(default_factory=dict)

    def family(self) -> list[psutil.Process]:
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def peak_mb(self) -> float:
        """The sum of each process's highest resident memory, including those that have since ended."""
        for process in self.family():
            with suppress(OSError):
                if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                    self._peaks[process.pid] = int(found[1])
        return sum(self._peaks.values()) * 1024 / 1e6

    def wait_until(self, is_ready: Callable[[], object]) -> None:
        wait_until(lambda: self.peak_mb() and is_ready(), pause=0.1)


def wait_until(condition: Callable[[], object], seconds: float = 600, pause: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(pause)
    raise TimeoutError


@contextmanager
def process_on_free_port(command: Sequence[str], **variables: str) -> Iterator[Started]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    at = time.perf_counter()
    command = [*command, "--host=127.0.0.1", f"--port={port}"]
    process = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
    try:
        yield Started(f"http://127.0.0.1:{port}", process.pid, at)
    finally:
        process.terminate()
        process.wait()


def tensorboard_server(folder: Path) -> AbstractContextManager[Started]:
    """With its quick reader, which is in Rust. It answers before it has read everything."""
    return process_on_free_port(
        [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--load_fast=true"]
    )


@contextmanager
def rlboard_server(data: Path, *options: str, **variables: str) -> Iterator[Started]:
    command = [sys.executable, "-m", "rlboard", "serve", f"--data={data}", *options]
    with httpx.Client() as http, process_on_free_port(command, **variables) as started:
        started.wait_until(lambda: http.get(f"{started.url}/healthz").is_success)
        yield started


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-headless-shell")
