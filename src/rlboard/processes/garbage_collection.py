"""Sparing Python's garbage collector the objects that live as long as the process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """Turn the garbage collector off for a block of large imports, and exempt what they create from it.

    A quarter of their time would otherwise go on searching the same objects for garbage. Since those are
    never searched afterwards, a fork also goes on sharing their memory.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
