"""`LocalClient`'s methods for folders."""

import os

from rlboard.cli.local_client.base import LocalBase, to_record, to_records
from rlboard.polling import Record
from rlboard.spec.projects import Destination


class LocalFolders(LocalBase):
    """Projects, and the watched folders in them."""

    def projects(self) -> list[Record]:
        from rlboard.app.services.runs.projects import list_projects

        return to_records(list_projects(self._scanned.index.runs()).projects)

    def move_folder(self, path: str | os.PathLike[str], project: str | None) -> Record:
        from rlboard.app.services.folders.folders import folder_at
        from rlboard.app.services.runs.moving import move_folder

        moved = move_folder(self._scanned, os.fspath(path), Destination.parse({"project": project}).project)
        return to_record(folder_at(self._scanned, moved))
