"""`Client`'s methods for folders."""

import os

from rlboard.client.base import BaseClient, path_of
from rlboard.polling import Record, RunRef


class FolderMethods(BaseClient):
    """Projects, watched folders, and the keys by which their tables are read."""

    def projects(self) -> list[Record]:
        """List the projects, each with its `name` and its numbers of `runs`, `sweeps` and `studies`."""
        return list(self._get("/projects").json()["projects"])

    def folders(self, project: str | None = None) -> list[Record]:
        """List the watched folders, with what was skipped in each and why."""
        return list(self._get("/folders", project=project).json()["folders"])

    def move_folder(self, path: str | os.PathLike[str], project: str | None) -> Record:
        """Put the runs of a watched folder in a project, also those yet to come. None undoes that."""
        where = {"path": os.fspath(path)}
        return self._send("PATCH", "/folders/project", "project", {"project": project}, params=where)

    def table(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """Preview a table: its `columns`, its first `rows`, and the `runs` that these keys would give."""
        return dict(self._request("GET", "/folders/table", params={"path": os.fspath(path), **keys}).json())

    def choose_keys(self, path: str | os.PathLike[str], **keys: str) -> Record:
        """Name the keys of a table or a folder, by its path on the server. An empty key is guessed again.

        The keys are `step_key`, `return_key`, `seed_key`, `config_key`, `env_key` and `env_name`.
        """
        return self._send("PATCH", "/folders", "keys", keys, params={"path": os.fspath(path)})

    def choose_run_keys(self, run: RunRef, **keys: str) -> Record:
        """Name the keys of a run, and of any others in its folder, as `choose_keys` does for a path."""
        return self._send("PATCH", path_of(run), "keys", keys)

    def key_choices(self) -> list[Record]:
        """List the choices of keys that are kept."""
        return list(self._get("/folders/choices").json()["choices"])

    def forget_keys(self, scope: str | os.PathLike[str]) -> None:
        """Forget one of the `key_choices`, named by its `scope`."""
        self._request("DELETE", "/folders/choices", params={"scope": os.fspath(scope)})
