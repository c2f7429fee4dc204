"""Asking about environments, in child processes.

An environment's code may import torch, hang or crash. None of that may happen inside the server.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from rlboard.credentials import SERVICE_VARIABLES, credentials_in, hide_in_text
from rlboard.errors import InvalidInput, RlboardError
from rlboard.processes.tree import kill_tree
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import UNTRUSTED
from rlboard.spec.resources import ENV_CALLS
from rlboard.spec.run import RunConfig
from rlboard.spec.sweep import MAX_RUNS
from rlboard.usercode.data_files import Stamp, stamp_of

TIMEOUT_SECONDS = 60.0
MOST_CHILDREN = 8
_SHARING_SECONDS = 1.0
_MOST_OUTPUT_BYTES = 1 << 20
# The largest sweep, with a held-out environment for each trial, and its extremes.
_MOST_RESULTS = 4 * MAX_RUNS


def without_secrets() -> dict[str, str]:
    """The variables for a process that runs users' environments."""
    return {name: value for name, value in os.environ.items() if name not in SERVICE_VARIABLES}


class _Child:
    """One process, which answers one request at a time."""

    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._credentials: frozenset[str] = frozenset()
        self._process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=self._output,
            env=without_secrets(),
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        kill_tree(self._process.pid)
        self._process.wait()
        self._output.close()

    def _pass_on_output(self) -> None:
        """To the server's own log. Only here can what compiled code has printed be rid of credentials."""
        # The file is closed if the child has been killed meanwhile.
        with suppress(OSError, ValueError):
            printed = os.pread(self._output.fileno(), _MOST_OUTPUT_BYTES, 0).decode(errors="replace")
            is_cut = os.fstat(self._output.fileno()).st_size > _MOST_OUTPUT_BYTES
            self._output.truncate(0)
            rest = "\n[the rest of the environment's output is left out]\n" if is_cut else ""
            print(hide_in_text(printed, self._credentials), end=rest, file=sys.stderr, flush=True)

    def ask(self, request: str, seconds: float) -> dict[str, Any]:
        self._credentials |= credentials_in(json.loads(request))
        try:
            return self._exchange(request, seconds)
        finally:
            self._pass_on_output()

    def _exchange(self, request: str, seconds: float) -> dict[str, Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        with suppress(BrokenPipeError):
            requests.write(f"{request}\n".encode())
            requests.flush()
        if not select.select([answers], [], [], seconds)[0]:
            cause = f"making the environment, with a reset and a step, took more than {seconds:g} s"
            raise InvalidInput("env", f"{cause}; if it needs longer, set resources.env_seconds")
        if not (line := answers.readline()):
            raise InvalidInput("env", "making the environment, or its first step, crashed its process")
        return dict(json.loads(line))


class EnvProbe:
    """Remembers its answers. A request that finds every child busy gets a new one."""

    def __init__(self, imports: Sequence[str] = (), timeout: float = TIMEOUT_SECONDS) -> None:
        self._command = [sys.executable, "-P", "-m", "rlboard.app.services.probe_process", *imports]
        self._timeout = timeout
        self._changed = threading.Condition()
        self._closed = False
        self._idle: _Child | None = None
        self._busy: dict[str, _Child] = {}
        """By the request that each works on."""
        self._results: OrderedDict[str, Any] = OrderedDict()
        self._stamps: dict[str, Stamp] = {}
        self._edits = 0
        """How often the user's files have been found changed."""

    def inspect(self, env: EnvSpec, seconds: float | None = None) -> EnvFacts:
        # The child checks too, but what is refused may not even be JSON.
        UNTRUSTED.check(env)
        request = json.dumps(vars(env))
        limit = max(self._timeout, ENV_CALLS * (seconds or 0))
        return msgspec.convert(self._ask(request, limit), EnvFacts)

    def facts_of(self, config: RunConfig) -> EnvFacts:
        return self.inspect(EnvSpec.of(config), config.resources.env_seconds)

    def registered(self) -> list[dict[str, Any]]:
        """Raises `InvalidInput` if one of the user's modules cannot be imported."""
        return list(self._ask("{}", self._timeout))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._drop_idle()
            for child in self._busy.values():
                child.kill()
            self._changed.notify_all()

    def _drop_idle(self) -> None:
        if self._idle:
            self._idle.kill()
        self._idle = None

    def _forget_if_edited(self) -> None:
        """Once the user has edited a file, the children and all of their answers are out of date."""
        if any(stamp_of(path) != stamp for path, stamp in self._stamps.items()):
            self._drop_idle()
            self._results.clear()
            self._stamps = {}
            self._edits += 1

    def _wait_for_turn(self, request: str) -> None:
        """Until the result is known or a child can be had. Most are free sooner than another could start."""
        start_at = time.monotonic() + _SHARING_SECONDS
        while not self._closed:
            self._forget_if_edited()
            if request in self._results:
                return
            has_waited = time.monotonic() >= start_at
            may_start = not self._busy or (has_waited and len(self._busy) < MOST_CHILDREN)
            if request not in self._busy and (self._idle or may_start):
                return
            self._changed.wait(_SHARING_SECONDS)
        raise RlboardError("the service is shutting down")

    def _ask(self, request: str, seconds: float) -> Any:
        with self._changed:
            self._wait_for_turn(request)
            if request in self._results:
                self._results.move_to_end(request)
                return self._results[request]
            if self._idle and not self._idle.is_alive:
                self._drop_idle()
            child = self._busy[request] = self._idle or _Child(self._command)
            self._idle, edits = None, self._edits
        answer: dict[str, Any] = {}
        try:
            answer = child.ask(request, seconds)
        finally:
            with self._changed:
                self._take_back(request, answer if edits == self._edits else {})
        if "problem" in answer:
            raise InvalidInput(*answer["problem"])
        return answer["result"]

    def _take_back(self, request: str, answer: dict[str, Any]) -> None:
        """`answer` is empty if there was none, or if it is out of date already."""
        child = self._busy.pop(request)
        stamps = {path: stamp and tuple(stamp) for path, stamp in answer.get("stamps", {}).items()}
        # Two children that have seen different versions of a file cannot both be right.
        is_current = bool(answer) and all(self._stamps.get(path, new) == new for path, new in stamps.items())
        self._stamps = stamps | self._stamps
        if is_current and "result" in answer:
            self._results[request] = answer["result"]
            if len(self._results) > _MOST_RESULTS:
                self._results.popitem(last=False)
        # A module that failed halfway has left a part of itself behind.
        is_sound = is_current and answer.get("problem", [None])[0] != "--import"
        if is_sound and not self._idle and not self._closed:
            self._idle = child
        else:
            child.kill()
        self._changed.notify_all()
