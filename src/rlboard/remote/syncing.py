"""Sending what is left of a run after its script has ended, or was killed."""

import warnings
from contextlib import closing
from pathlib import Path

from rlboard.connection import find_token
from rlboard.errors import NotAllowed, RlboardError, summarise
from rlboard.remote import outbox
from rlboard.remote.requests import Refused, RunDeleted, UploadRequests
from rlboard.remote.transfer import Transfer

_ATTEMPTS = 3


def _send(transfer: Transfer) -> str:
    for _ in range(_ATTEMPTS):
        transfer.send_all()
        if transfer.checkpoint_trouble:
            raise RlboardError(f"all but its checkpoints has arrived: {transfer.checkpoint_trouble}")
        if transfer.state:
            return transfer.state
    raise RlboardError("it kept changing while it was being sent; try again")


def sync_run(
    folder: Path, url: str | None = None, token: str | None = None, again: bool = False
) -> dict[str, str]:
    """Send a run of an outbox to `url`, or else to its own server. Returns its `id`, `state` and `url`.

    A folder that came from elsewhere may name any address, so that address is not given the token.
    """
    destination = outbox.read_destination(folder)
    is_chosen = url is not None or outbox.is_original(folder)
    url = outbox.checked_url(destination.url if url is None else url)
    shown = outbox.without_password(url)
    failed = f"cannot send {folder.name} to {shown}"
    try:
        with closing(UploadRequests(destination, url, find_token(token) if is_chosen else "")) as requests:
            state = _send(Transfer(folder, requests, again))
    except RunDeleted as error:
        raise RunDeleted(f"{failed}: {error}; to put it back, add --again") from error
    except Refused as error:
        if error.status == 401 and not is_chosen:
            cause = "the folder was copied or moved, so the token goes only to an address given with --url"
            raise NotAllowed(f"{failed}: {cause}") from error
        raise (NotAllowed if error.status in (401, 403) else RlboardError)(f"{failed}: {error}") from error
    except (RlboardError, OSError, ValueError) as error:
        raise RlboardError(f"{failed}: {summarise(error)}") from error
    return {"id": destination.run, "state": state, "url": shown}


def sync_folder(path: Path, url: str, token: str, again: bool) -> list[dict[str, str]]:
    """Send each run that `path` holds. A deleted one is skipped with a warning, unless it is `path`."""
    path, sent = path.expanduser().resolve(), []
    for folder in outbox.runs_to_send(path):
        try:
            sent.append(sync_run(folder, url, token, again))
        except RunDeleted as error:
            if folder == path:
                raise
            warnings.warn(str(error), stacklevel=3)
    return sent
