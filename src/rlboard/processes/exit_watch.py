"""Finding out why the program is exiting, which Python does not tell `atexit` functions."""

import dis
import functools
import sys
import threading
from types import FrameType
from typing import NoReturn

_last_exit: SystemExit | None = None


@functools.cache
def _watch_sys_exit() -> None:
    original = sys.exit

    @functools.wraps(original)
    def noting_exit(status: str | int | None = None, /) -> NoReturn:
        global _last_exit
        if threading.current_thread() is threading.main_thread():
            _last_exit = SystemExit(status)
        original(status)

    sys.exit = noting_exit


class ExitWatch:
    """Tells at exit why the program is ending. Create it in the thread whose ending matters."""

    def __init__(self) -> None:
        _watch_sys_exit()
        self._earlier_error, self._earlier_exit = getattr(sys, "last_value", None), _last_exit
        self._script: FrameType | None = None
        if threading.current_thread() is threading.main_thread():
            self._script = sys._getframe()
            while self._script.f_back:
                self._script = self._script.f_back

    def ran_to_its_end(self) -> bool:
        """Whether the main script has returned normally. Always False for another thread."""
        if self._script is None:
            return False
        return dis.opname[self._script.f_code.co_code[self._script.f_lasti]].startswith("RETURN")

    def cause(self) -> BaseException | None:
        """The uncaught exception, or the call of `sys.exit`, that is ending the program.

        `raise SystemExit` leaves no trace. Nor does `sys.exit(main())`, which looks `exit` up first.
        """
        error: BaseException | None = getattr(sys, "last_value", None)
        if error is not self._earlier_error:
            return error
        # A SystemExit may have been caught, and then the script went on.
        return None if _last_exit is self._earlier_exit or self.ran_to_its_end() else _last_exit
