"""`LocalClient`'s methods for code."""

from collections.abc import Iterable

from rlboard.app.services.code import code_versions
from rlboard.cli.local_client.base import LocalBase, to_record, to_records
from rlboard.polling import Record


class LocalCode(LocalBase):
    """Listing, comparing and merging versions of users' code."""

    def code_versions(self, project: str | None = None) -> list[Record]:
        return to_records(code_versions.code_versions(self._scanned, self._project(project)))

    def code_diff(self, a: str, b: str, project: str | None = None) -> Record:
        from rlboard.app.services.code.code_diff import code_diff

        return to_record(code_diff(self._scanned, a, b, project=self._project(project)))

    def merge_code(self, versions: Iterable[str], **owner: str | None) -> list[Record]:
        wanted = code_versions.Versions.parse(owner | {"versions": list(versions)})
        return to_records(code_versions.merge_versions(self._scanned, wanted))

    def split_code(self, versions: Iterable[str], **owner: str | None) -> list[Record]:
        wanted = code_versions.Versions.parse(owner | {"versions": list(versions)})
        return to_records(code_versions.split_versions(self._scanned, wanted))
