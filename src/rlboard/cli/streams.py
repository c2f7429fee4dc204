"""Keeping standard output for records alone."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """For running an environment, which may print from Python or from C."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
