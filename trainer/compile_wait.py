"""Waiting for a kernel to compile: the run says so, stays alive, can be stopped, and does not time it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar

from rlboard.trainer import liveness

_POLL_SECONDS = 0.05
# After this long on one kernel the compiler has hung, which the supervisor should notice.
_LONGEST_BEATING_SECONDS = 600

Announce = Callable[[bool, float], None]
"""Is told whether a kernel is being compiled, and once that has ended, how many seconds it took."""

_announce: ContextVar[Announce] = ContextVar("announce", default=lambda is_compiling, seconds: None)
_should_stop: ContextVar[Callable[[], bool]] = ContextVar("should_stop", default=lambda: False)
_is_compiler: ContextVar[bool] = ContextVar("is_compiler", default=False)
_seconds_waited = 0.0


class _Interrupted(BaseException):
    """Not an `Exception`, or code that does without numba when that fails would take it for a failure."""


def working_clock() -> float:
    """Seconds on a clock that stands still while kernels compile."""
    return time.perf_counter() - _seconds_waited


@contextmanager
def announcing(announce: Announce) -> Iterator[None]:
    """Within the block, `announce` is told when compiling starts and when it has ended."""
    token = _announce.set(announce)
    try:
        yield
    finally:
        _announce.reset(token)


@contextmanager
def interruptible(should_stop: Callable[[], bool], error: type[Exception]) -> Iterator[None]:
    """A block that ends with `error` if `should_stop()` while it waits for the compiler.

    Outside such a block a stop waits for the kernel, since an update cannot be left half done.
    """
    token = _should_stop.set(should_stop)
    try:
        yield
    except _Interrupted:
        raise error from None
    finally:
        _should_stop.reset(token)


def wait_for(compile_kernel: Callable[[], None]) -> None:
    """Compiles in another thread, since numba's compiler cannot be interrupted."""
    global _seconds_waited
    if _is_compiler.get():
        compile_kernel()
        return
    started = time.perf_counter()
    _announce.get()(True, 0.0)
    compiler = ThreadPoolExecutor(1, "rlboard compiler", _is_compiler.set, (True,))
    compiled = compiler.submit(compile_kernel)
    try:
        while wait([compiled], _POLL_SECONDS).not_done:
            if time.perf_counter() - started < _LONGEST_BEATING_SECONDS:
                liveness.beat()
            if _should_stop.get()():
                raise _Interrupted
        compiled.result()
    finally:
        compiler.shutdown(wait=compiled.done())
        _announce.get()(False, time.perf_counter() - started)
        _seconds_waited += time.perf_counter() - started
