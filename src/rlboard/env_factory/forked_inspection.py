"""Inspecting an environment without making it in this process."""

import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from rlboard.env_factory.inspection import inspect_here
from rlboard.errors import InvalidInput
from rlboard.processes.parent import signal_when_parent_dies
from rlboard.spec.env_spec import EnvFacts, EnvSpec


def inspect_in_fork(spec: EnvSpec, seconds: float | None = None) -> EnvFacts:
    """As `inspect_here`, for a process that will fork `env_processes`.

    A simulator may start threads or open a graphics context, which those forks could then not use.
    """
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context, signal_when_parent_dies, (signal.SIGKILL,)) as pool:
        try:
            return pool.submit(inspect_here, spec, seconds).result()
        except BrokenProcessPool:
            raise InvalidInput("env", f"{spec.id} crashed the process in which it was checked") from None
