"""Ending a process at a chosen write, as SIGKILL would."""

import itertools
import os
import signal
import sys
import traceback
import warnings

from sqlalchemy import Engine, event

_FILE_EVENTS = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir"}


def _die_at_write(number):
    """A write is a commit, or creating, renaming or removing a file. SQL counts only once it is committed."""
    writes = itertools.count(1)

    def write(*_):
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(name, arguments):
        if name in _FILE_EVENTS or (name == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            write()

    sys.dont_write_bytecode = True
    sys.addaudithook(audit)
    event.listen(Engine, "commit", write)


def is_killed(number, prepare, action):
    """Calls `action(prepare())` in a fork. False if that ended before it came to write `number`, from 1."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        try:
            subject = prepare()
            _die_at_write(number)
            action(subject)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0
