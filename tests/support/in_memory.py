"""A `tmp_path` that is in memory even where TMPDIR is set, for tests that ask nothing of a real disk.

A short run syncs many small files, and a fuzzer rewrites one thousands of times. On a disk that doubles their
processor time. Import both fixtures into a `conftest.py`, or into a file of tests.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

MEMORY = Path("/dev/shm")


def _is_usable():
    if not os.access(MEMORY, os.W_OK):
        return False
    return shutil.disk_usage(MEMORY).free > 4 * 10**9 and not os.statvfs(MEMORY).f_flag & os.ST_NOEXEC


@pytest.fixture(scope="session")
def memory_folder(tmp_path_factory):
    """None if pytest's own folders are in memory already, or if there is no room."""
    if tmp_path_factory.getbasetemp().is_relative_to(MEMORY) or not _is_usable():
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="pytest-", dir=MEMORY, ignore_cleanup_errors=True) as folder:
        yield folder


@pytest.fixture
def tmp_path(memory_folder, request, tmp_path_factory):
    if memory_folder is None:
        return tmp_path_factory.mktemp(request.function.__name__[:30])
    return Path(tempfile.mkdtemp(prefix=request.function.__name__[:30], dir=memory_folder))
