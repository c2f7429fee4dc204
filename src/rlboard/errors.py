"""The errors that a user can cause. Each has a message that can be shown as it is."""

import re
from collections.abc import Iterable

from rlboard.credentials import HIDDEN, hide_in_text, is_credential

_QUOTED_VALUE = re.compile(r"""(?:^|(?<=got ))(['"])(.*?)\1""")


def _without_the_value(field: str, cause: str) -> str:
    """Hide a value that an error quotes, if that value is a credential."""
    cause = _QUOTED_VALUE.sub(lambda found: HIDDEN if is_credential(field, found[2]) else found[0], cause)
    return hide_in_text(cause)


class RlboardError(Exception):
    """Something could not be done, for a reason that the message names."""


class InvalidInput(RlboardError, ValueError):
    """One or more values are wrong. `problems` pairs each field with its cause."""

    def __init__(self, field: str, cause: str, more: Iterable[tuple[str, str]] = ()) -> None:
        self.problems = [(name, _without_the_value(name, why)) for name, why in [(field, cause), *more]]
        super().__init__(*self.problems[0], self.problems[1:])

    def __str__(self) -> str:
        return "; ".join(f"{field}: {cause}" if field else cause for field, cause in self.problems)


class NotFound(RlboardError, LookupError):
    """No run, checkpoint or file has that name."""


class WrongState(RlboardError):
    """The request is well formed, but not possible in the current state."""


class TooBusy(RlboardError):
    """A limit has been reached, and the same request may succeed later."""


class NotAllowed(RlboardError):
    """The token is missing or wrong, or may only read."""


def summarise(error: BaseException) -> str:
    """Describe any exception in one line, with its class's name unless it is an `RlboardError`."""
    message = str(error) if isinstance(error, RlboardError) else f"{type(error).__name__}: {error}"
    notes = (" ".join(str(note).split()) for note in getattr(error, "__notes__", ()))
    return message + "".join(f" ({note})" for note in notes)
