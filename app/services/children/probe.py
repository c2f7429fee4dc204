"""Inspecting and listing environments for the server, in child processes that run `probe_process.py`.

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
from typing import IO, Any, cast

import msgspec

from rlboard.credentials import SERVICE_VARIABLES, credentials_in, hide_in_text
from rlboard.errors import InvalidInput, RlboardError
from rlboard.processes.tree import kill_tree
from rlboard.rundir.grants import is_granted
from rlboard.rundir.layout import DataFolder
from rlboard.spec.env_spec import EnvFacts, EnvSpec
from rlboard.spec.env_trust import OWNER, UNTRUSTED, TrustPolicy
from rlboard.spec.resolve import Inspector
from rlboard.spec.resources import ENV_CALLS
from rlboard.spec.run import RunConfig
from rlboard.spec.sweep import MAX_RUNS
from rlboard.usercode.data_files import Stamp, stamp_of
from rlboard.usercode.record import Code

_TIMEOUT_SECONDS = 60.0
_MAX_PROCESSES = 8
_WAIT_FOR_IDLE_SECONDS = 1.0
_MAX_OUTPUT_BYTES = 1 << 20
# Enough for the largest sweep, with a held-out environment for each trial, and the ends of its ranges.
_MAX_CACHED = 4 * MAX_RUNS


def without_secrets() -> dict[str, str]:
    """The environment variables for a process that runs users' code: ours, without the service's secrets."""
    return {name: value for name, value in os.environ.items() if name not in SERVICE_VARIABLES}


class _Reply(msgspec.Struct):
    """A child's answer: a result or problems, with the stamps of the user's files that it depends on."""

    stamps: dict[str, Stamp]
    result: Any = None
    problems: list[tuple[str, str]] = []


class _ProbeProcess:
    """One child process, which answers one request at a time."""

    def __init__(self, command: Sequence[str]) -> None:
        self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._credentials: frozenset[str] = frozenset()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env=without_secrets(),
            start_new_session=True,
        )

    def kill(self) -> None:
        kill_tree(self.process.pid)
        self.process.wait()
        self._output.close()

    def _forward_output(self) -> None:
        """Copy the child's output to the server's log, hiding credentials that compiled code has printed."""
        # The file is closed if the child has been killed meanwhile.
        with suppress(OSError, ValueError):
            printed = os.pread(self._output.fileno(), _MAX_OUTPUT_BYTES, 0).decode(errors="replace")
            is_cut = os.fstat(self._output.fileno()).st_size > _MAX_OUTPUT_BYTES
            self._output.truncate(0)
            rest = "\n[the rest of the environment's output is left out]\n" if is_cut else ""
            print(hide_in_text(printed, self._credentials), end=rest, file=sys.stderr, flush=True)

    def ask(self, request: str, seconds: float) -> _Reply:
        """Send a line of JSON and wait for the reply. Raises `InvalidInput` if the child hangs or crashes."""
        self._credentials |= credentials_in(json.loads(request))
        requests, replies = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)
        try:
            with suppress(BrokenPipeError):
                requests.write(f"{request}\n".encode())
                requests.flush()
            rule = json.loads(request).get("rule")
            if not select.select([replies], [], [], seconds)[0]:
                what = f"playing {rule}" if rule else "making the environment, with a reset and a step,"
                cause = f"{what} took more than {seconds:g} s; if it needs longer, set resources.env_seconds"
                raise InvalidInput("policy" if rule else "env", cause)
            if not (line := replies.readline()):
                if rule:
                    raise InvalidInput("policy", f"playing {rule} crashed its process")
                raise InvalidInput("env", "making the environment, or its first step, crashed its process")
            return msgspec.convert(json.loads(line), _Reply)
        finally:
            self._forward_output()


class EnvProbe:
    """A pool of child processes that inspect environments, with a cache of their results.

    One child is kept idle. A request that finds every child busy waits a moment, and then starts another.
    """

    def __init__(
        self,
        imports: Sequence[str] = (),
        timeout: float = _TIMEOUT_SECONDS,
        trust: TrustPolicy = UNTRUSTED,
        data: DataFolder | None = None,
    ) -> None:
        self._trust, self._data = trust, data
        self._command = [sys.executable, "-P", "-m", "rlboard.app.services.children.probe_process", *imports]
        self._timeout = timeout
        self._changed = threading.Condition()
        self._closed = False
        self._idle: _ProbeProcess | None = None
        self._busy: dict[str, _ProbeProcess] = {}
        """The children that are at work, by their request."""
        self._cache: OrderedDict[str, Any] = OrderedDict()
        self._stamps: dict[str, Stamp] = {}
        self._edits = 0
        """How often the user's files have been found changed."""

    def inspect(self, env: EnvSpec, seconds: float | None = None) -> EnvFacts:
        """Make the environment in a child. `seconds` is a run's `env_seconds`, and may raise the timeout."""
        return self._inspect(env, self._trust, seconds)

    def _inspect(
        self, env: EnvSpec, trust: TrustPolicy, seconds: float | None, rule: str | None = None
    ) -> EnvFacts:
        # The child checks too, but what is refused may not even be JSON.
        trust.check(env)
        asked: dict[str, Any] = {"env": vars(env), "trust": vars(trust)}
        if rule:
            # A stored run's grant covers its environment, and never a rule that is newly named.
            self._trust.check_name("policy", rule)
            asked |= {"rule": rule, "rule_trust": vars(self._trust)}
        request = json.dumps(asked)
        limit = max(self._timeout, ENV_CALLS * (seconds or 0))
        return msgspec.convert(self._ask(request, limit, is_apart=env.directory is not None), EnvFacts)

    def _may_make_here(self, env: EnvSpec, code: Code) -> bool:
        """Whether a new submission of a stored run's environment would be allowed, and mean the same."""
        with suppress(InvalidInput):
            self._trust.check(env)
            return code.directory == os.getcwd()
        return False

    def inspector_for(self, code: Code | None, rule: str | None = None) -> Inspector:
        """The inspector for a stored run, which may have been submitted elsewhere and with more trust.

        With no `code` it is for a new submission. A baseline's `rule` also plays a few steps.
        """

        def inspect(env: EnvSpec, seconds: float | None) -> EnvFacts:
            if code and self._data:
                placed = env.placed_as(code)
                if is_granted(self._data, placed) and not self._may_make_here(env, code):
                    return self._inspect(placed, OWNER, seconds, rule)
            # First alone, so that a rule is not blamed for an environment that hangs or crashes.
            facts = self.inspect(env, seconds)
            return self._inspect(env, self._trust, seconds, rule) if rule else facts

        return inspect

    def facts_of(self, config: RunConfig) -> EnvFacts:
        """Inspect the environment that a run trains on."""
        return self.inspector_for(config.code)(EnvSpec.of(config), config.resources.env_seconds)

    def load_imports(self) -> None:
        """Have a child import the user's modules. Raises `InvalidInput` if one of them cannot be imported."""
        self._ask(json.dumps({"only_import": True}), self._timeout)

    def registered(self) -> list[dict[str, Any]]:
        """List the environments. The first call imports each installed family, which can take seconds."""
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

    def _clear_cache_if_edited(self) -> None:
        """Drop the cache and the idle child if the user has edited a file, which makes both stale."""
        if any(stamp_of(path) != stamp for path, stamp in self._stamps.items()):
            self._drop_idle()
            self._cache.clear()
            self._stamps = {}
            self._edits += 1

    def _wait_for_turn(self, request: str) -> None:
        """Wait until the result is cached or a child is free. That is usually quicker than starting one."""
        start_at = time.monotonic() + _WAIT_FOR_IDLE_SECONDS
        while not self._closed:
            self._clear_cache_if_edited()
            if request in self._cache:
                return
            has_waited = time.monotonic() >= start_at
            may_start = not self._busy or (has_waited and len(self._busy) < _MAX_PROCESSES)
            if request not in self._busy and (self._idle or may_start):
                return
            self._changed.wait(_WAIT_FOR_IDLE_SECONDS)
        raise RlboardError("the service is shutting down")

    def _ask(self, request: str, seconds: float, is_apart: bool = False) -> Any:
        """With `is_apart`, a child is started for this request alone, as another project's modules need."""
        with self._changed:
            self._wait_for_turn(request)
            if request in self._cache:
                self._cache.move_to_end(request)
                return self._cache[request]
            if self._idle and self._idle.process.poll() is not None:
                self._drop_idle()
            if self._idle and not is_apart:
                child, self._idle = self._idle, None
            else:
                child = _ProbeProcess(self._command)
            self._busy[request], edits = child, self._edits
        reply = None
        try:
            reply = child.ask(request, seconds)
        finally:
            with self._changed:
                self._release(request, reply if edits == self._edits else None, is_apart)
        if reply.problems:
            raise InvalidInput(*reply.problems[0], reply.problems[1:])
        return reply.result

    def _release(self, request: str, reply: _Reply | None, is_apart: bool) -> None:
        """Cache a reply, and keep its child as the idle one or kill it. None is a missing or stale reply."""
        child = self._busy.pop(request)
        if reply and self._accept(request, reply) and not (self._idle or self._closed or is_apart):
            self._idle = child
        else:
            child.kill()
        self._changed.notify_all()

    def _accept(self, request: str, reply: _Reply) -> bool:
        """Cache the result if it is up to date. Returns whether its child is fit to be used again."""
        self._stamps = reply.stamps | self._stamps
        # Two children that have seen different versions of a file cannot both be right.
        if any(self._stamps[path] != stamp for path, stamp in reply.stamps.items()):
            return False
        if reply.problems:
            # A module that failed halfway through its import has left a part of itself behind.
            return reply.problems[0][0] not in ("--import", "policy")
        self._cache[request] = reply.result
        if len(self._cache) > _MAX_CACHED:
            self._cache.popitem(last=False)
        return True
