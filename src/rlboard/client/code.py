"""`Client`'s methods for code."""

from collections.abc import Iterable

from rlboard.client.base import BaseClient
from rlboard.polling import Record


class CodeMethods(BaseClient):
    """Listing, comparing and merging versions of users' code."""

    def code_versions(self, project: str | None = None) -> list[Record]:
        """List each version of an environment's or a plug-in's code that a run has trained on."""
        return list(self._get("/code", project=project).json()["versions"])

    def code_diff(self, a: str, b: str, project: str | None = None) -> Record:
        """The differences in your code and data between two runs, groups or versions of code."""
        return dict(self._get("/code/diff", a=a, b=b, project=project).json())

    def merge_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Declare these versions of an environment's or a plug-in's code to be the same."""
        body = {"env": env, "algorithm": algorithm, "versions": list(versions)}
        return list(self._send("POST", "/code/merge", "versions", body)["versions"])

    def split_code(
        self, versions: Iterable[str], *, env: str | None = None, algorithm: str | None = None
    ) -> list[Record]:
        """Separate these versions from whatever they were merged with."""
        body = {"env": env, "algorithm": algorithm, "versions": list(versions)}
        return list(self._send("POST", "/code/split", "versions", body)["versions"])
