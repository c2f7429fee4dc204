"""Choosing a command's client: a server's `Client`, or a `LocalClient` on the data folder itself."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rlboard.cli.options import data_folder
from rlboard.errors import NotFound

if TYPE_CHECKING:
    from rlboard.cli.local_client import LocalClient
    from rlboard.client import Client

AnyClient: TypeAlias = "Client | LocalClient"


def connect(
    url: str | None,
    data: Path | None,
    imports: Sequence[str] | None = None,
    submitting: bool = False,
    scripts: Path | None = None,
) -> closing[AnyClient]:
    """Open a client for `url`, or else for the data folder's server, or else for the folder itself.

    If no folder was named, the default address takes the place of the default folder: always when
    `submitting`, and otherwise if that folder has no runs.
    """
    from rlboard.client import DEFAULT_URL, Client
    from rlboard.rundir.address import find_server
    from rlboard.rundir.token import stored_token

    folder = data_folder(data)
    if url:
        return closing(Client(url))
    if url := find_server(folder):
        # The folder's token goes to its own server, and to no other.
        return closing(Client(url, token=os.environ.get("RLBOARD_TOKEN") or stored_token(folder)))
    if not data and (submitting or not folder.runs.is_dir()):
        return closing(Client(DEFAULT_URL))
    from rlboard.cli.local_client import LocalClient

    return closing(LocalClient(folder, imports or (), scripts=scripts))


def connect_to_url_or_files(
    url: str | None, data: Path | None, dirs: Sequence[Path] = ()
) -> closing[AnyClient]:
    """Open a client for `url`, or else for the files of the data folder and `dirs`, even if a server runs."""
    from rlboard.client import Client

    if url:
        return closing(Client(url))
    folder = data_folder(data)
    if not dirs and not folder.runs.is_dir():
        raise NotFound(f"there are no runs in {folder.path}; use --data for another folder, or --url")
    from rlboard.cli.local_client import LocalClient

    return closing(LocalClient(folder, dirs=dirs))
