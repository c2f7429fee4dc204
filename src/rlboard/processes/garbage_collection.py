"""Sparing Python's garbage collector the objects that live as long as the process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def long_lived_objects() -> Iterator[None]:
    """For large imports, a quarter of whose time would go on searching them for garbage again and again.

    Whatever exists at the end is never searched afterwards, so a fork also goes on sharing its memory.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
