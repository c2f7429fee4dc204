"""The child processes that step a run's environments: starting them, calling them, and ending them.

They are forks of the worker, made before it makes an environment or uses a GPU. So they have its imports, the
run's copy of the code, its folder, its heartbeat, and its output with the credentials hidden.
"""

import faulthandler
import multiprocessing
import os
import pickle
import select
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn

from rlboard.errors import RlboardError, summarise
from rlboard.processes.parent import kill_group_with_parent
from rlboard.rundir.disk import is_out_of_space

_POLL_MILLISECONDS = 200
_CLOSING_SECONDS = 2.0
"""How long the environments get to close once one has failed, or a call has been interrupted."""

# Each call and each answer begins with one of these bytes. Most steps need no more, and so cost little.
_STEP, _NOTHING, _PICKLE_FOLLOWS = b"s", b"n", b"p"


class EnvProcessFailed(RlboardError):
    """An environment raised an exception in its process, or the process died."""


class EnvTraceback(Exception):
    """The traceback from an environment's process, as the cause of the worker's exception."""


class _Failure(NamedTuple):
    """An exception as text, since not every exception can be pickled."""

    summary: str
    traceback: str
    disk_errno: int | None


@dataclass
class _Child:
    name: str
    process: BaseProcess
    calls: Connection
    answers: Connection
    lifeline: Connection
    """Nothing is sent through it. When it closes, the child is killed with the programs that it started."""

    @property
    def pipes(self) -> tuple[Connection, ...]:
        return self.calls, self.answers, self.lifeline


def _send(pipe: Connection, pickled: bytes) -> None:
    os.write(pipe.fileno(), _PICKLE_FOLLOWS)
    pipe.send_bytes(pickled)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _answer_calls(served: Any, calls: Connection, answers: Connection) -> None:
    """Call the methods of `served` that the worker names, up to `close`."""
    method, calls_descriptor, answers_descriptor = "", calls.fileno(), answers.fileno()
    while method != "close":
        is_step = os.read(calls_descriptor, 1) == _STEP
        method, arguments = ("step", ()) if is_step else pickle.loads(calls.recv_bytes())
        try:
            answer = getattr(served, method)(*arguments)
            pickled = None if is_step and answer is None else pickle.dumps(answer)
        except BaseException as error:
            disk_errno = getattr(error, "errno", None) if is_out_of_space(error) else None
            pickled = pickle.dumps(_Failure(summarise(error), traceback.format_exc(), disk_errno))
        if pickled is None:
            os.write(answers_descriptor, _NOTHING)
        else:
            _flush_output()
            _send(answers, pickled)


def _serve(served: object, own_pipes: Sequence[Connection], other_pipes: Sequence[Connection]) -> NoReturn:
    """The main function of a child."""
    calls, answers, lifeline = own_pipes
    try:
        # It is the worker who stops a run, between two steps. Unlike SIG_IGN, no program inherits this.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: None)
        for pipe in other_pipes:
            pipe.close()
        kill_group_with_parent(lifeline.fileno())
        faulthandler.enable(2)
        _answer_calls(served, calls, answers)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    # At once, since a thread that the environment left running would otherwise keep the process.
    os._exit(0)


def _why_ended(process: BaseProcess) -> str:
    code = process.exitcode
    if code is None:
        return "closed its connection to the worker"
    if code >= 0:
        return f"exited with status {code}"
    name = {known.value: known.name for known in signal.Signals}.get(-code, f"signal {-code}")
    return f"was killed by {name}" + (", perhaps for lack of memory" if name == "SIGKILL" else "")


class EnvProcesses:
    """Child processes that each hold an object, with `step` and `close`, and are called together."""

    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._is_in_step = True
        """Whether every call so far has had all its answers, so that another can be made."""

    def start(self, served: object, name: str) -> None:
        """Fork a process for `served`. `name` stands for the process in errors."""
        context = multiprocessing.get_context("fork")
        their_calls, calls = context.Pipe(duplex=False)
        answers, their_answers = context.Pipe(duplex=False)
        their_lifeline, lifeline = context.Pipe(duplex=False)
        ours = [calls, answers, lifeline, *(pipe for child in self._children for pipe in child.pipes)]
        theirs = their_calls, their_answers, their_lifeline
        process = context.Process(target=_serve, args=(served, theirs, ours))
        with their_calls, their_answers, their_lifeline, warnings.catch_warnings():
            # Python warns of any fork beside a thread. The worker's own threads hold no lock that it needs.
            warnings.simplefilter("ignore", DeprecationWarning)
            process.start()
        self._children.append(_Child(name, process, calls, answers, lifeline))

    def step_all(self) -> list[Any]:
        """As `call_all("step")`, but quicker."""
        self._is_in_step = False
        for child in self._children:
            try:
                os.write(child.calls.fileno(), _STEP)
            except OSError:
                raise self._death_of(child) from None
        return self._all_answers()

    def call_all(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method in every process with the same arguments."""
        return self.call_each(method, [arguments] * len(self._children))

    def call_each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method in every process at once, each with its own arguments."""
        self._is_in_step = False
        for child, own_arguments in zip(self._children, arguments, strict=True):
            try:
                _send(child.calls, pickle.dumps((method, own_arguments)))
            except OSError:
                raise self._death_of(child) from None
        return self._all_answers()

    def _all_answers(self) -> list[Any]:
        """Wait for each child's answer. The first failure is raised as soon as it comes."""
        waiting = {child.answers.fileno(): index for index, child in enumerate(self._children)}
        ready = select.poll()
        for descriptor in waiting:
            ready.register(descriptor, select.POLLIN)
        answers: list[Any] = [None] * len(self._children)
        while waiting:
            events = ready.poll(_POLL_MILLISECONDS)
            for descriptor, _ in events:
                ready.unregister(descriptor)
                index = waiting.pop(descriptor)
                if os.read(descriptor, 1) != _NOTHING:
                    answers[index] = self._pickled_answer_of(self._children[index])
            if not events:
                self._check_alive([self._children[index] for index in waiting.values()])
        self._is_in_step = True
        return answers

    def _check_alive(self, children: list[_Child]) -> None:
        """A dead child's pipe stays open if a process that its environment forked has it too."""
        for child in children:
            if not child.process.is_alive() and not child.answers.poll():
                raise self._death_of(child)

    def _pickled_answer_of(self, child: _Child) -> Any:
        try:
            message = child.answers.recv_bytes()
        except (EOFError, OSError):
            raise self._death_of(child) from None
        answer = pickle.loads(message)
        if not isinstance(answer, _Failure):
            return answer
        cause = EnvTraceback(f"in {child.name}\n{answer.traceback.rstrip()}")
        if answer.disk_errno:
            raise OSError(answer.disk_errno, os.strerror(answer.disk_errno)) from cause
        raise EnvProcessFailed(answer.summary) from cause

    def _death_of(self, child: _Child) -> EnvProcessFailed:
        if child.process.is_alive():
            child.process.join(_CLOSING_SECONDS)
        return EnvProcessFailed(f"{child.name} {_why_ended(child.process)}")

    def close(self) -> None:
        """Close the environments, and then kill what is left of the processes and their programs."""
        try:
            if self._is_in_step:
                self.call_all("close")
        finally:
            try:
                if not self._is_in_step:
                    self._close_in_haste()
            finally:
                self._kill()

    def _close_in_haste(self) -> None:
        for child in self._children:
            with suppress(OSError):
                _send(child.calls, pickle.dumps(("close", ())))
        deadline = time.monotonic() + _CLOSING_SECONDS
        for child in self._children:
            child.process.join(max(0.0, deadline - time.monotonic()))

    def _kill(self) -> None:
        for child in self._children:
            assert child.process.pid
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.process.pid, signal.SIGKILL)
            # One that has only just been forked leads no group yet.
            child.process.kill()
        for child in self._children:
            child.process.join()
            child.process.close()
            for pipe in child.pipes:
                pipe.close()
        self._children = []
