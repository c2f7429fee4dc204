"""Asking about environments, in a child process.

An environment's code may import torch, hang or crash. None of that may happen inside the server.
"""

import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from rlboard.credentials import SERVICE_VARIABLES
from rlboard.errors import InvalidInput, RlboardError
from rlboard.spec.environments import EnvFacts
from rlboard.usercode.data_files import Stamp, stamp_of

TIMEOUT_SECONDS = 60.0


def without_secrets() -> dict[str, str]:
    """The variables for a process that runs users' environments."""
    return {name: value for name, value in os.environ.items() if name not in SERVICE_VARIABLES}


class EnvProbe:
    def __init__(self, imports: Sequence[str] = (), timeout: float = TIMEOUT_SECONDS) -> None:
        self._command = [sys.executable, "-P", "-m", "rlboard.app.services.probe_process", *imports]
        self._timeout = timeout
        self._lock = threading.Lock()
        self._closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._remembered = lru_cache(maxsize=256)(self._exchange)
        self._stamps: dict[str, Stamp] = {}

    def inspect(self, env: str, kwargs: Mapping[str, Any]) -> EnvFacts:
        return msgspec.convert(self._ask(json.dumps({"env": env, "kwargs": kwargs})), EnvFacts)

    def registered(self) -> list[dict[str, Any]]:
        """Raises `InvalidInput` if one of the user's modules cannot be imported."""
        return list(self._ask("{}"))

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _ask(self, request: str) -> Any:
        """Once the user has edited a file, the process and all of its answers are out of date."""
        if any(stamp_of(path) != stamp for path, stamp in self._stamps.items()):
            with self._lock:
                self._kill()
                self._remembered.cache_clear()
                self._stamps = {}
        return self._remembered(request)

    def _exchange(self, request: str) -> Any:
        with self._lock:
            if self._closed:
                raise RlboardError("the service is shutting down")
            if self._process is None or self._process.poll() is not None:
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    self._command, stdin=pipe, stdout=pipe, env=without_secrets(), start_new_session=True
                )
            requests, answers = self._process.stdin, self._process.stdout
            assert requests
            assert answers
            with suppress(BrokenPipeError):
                requests.write(f"{request}\n".encode())
                requests.flush()
            if not select.select([answers], [], [], self._timeout)[0]:
                self._kill()
                raise InvalidInput("env", f"making the environment took more than {self._timeout:g} s")
            if not (line := answers.readline()):
                self._kill()
                raise InvalidInput("env", "making the environment crashed its process")
            answer = json.loads(line)
            stamps = {path: stamp and tuple(stamp) for path, stamp in answer["stamps"].items()}
            self._stamps = stamps | self._stamps
            if answer.get("problem", [None])[0] == "--import":
                # A module that failed halfway has left a part of itself behind.
                self._kill()
        if "problem" in answer:
            raise InvalidInput(*answer["problem"])
        return answer["result"]
