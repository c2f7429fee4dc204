"""`LocalClient`'s methods for studies."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rlboard.cli.local_client.base import LocalBase, to_record, to_records
from rlboard.cli.output import tell
from rlboard.polling import Record
from rlboard.spec.projects import Destination

if TYPE_CHECKING:
    from rlboard.app.services.studies.studies import StudyService


class LocalStudies(LocalBase):
    """Submitting, following and controlling studies."""

    @cached_property
    def _studies(self) -> "StudyService":
        from rlboard.app.services.studies.studies import StudyService

        return StudyService(self._scanned, self._runs)

    def submit_study(self, spec: Mapping[str, Any], /) -> Record:
        study = self._studies.submit(dict(spec))
        tell(self._queued)
        return to_record(study)

    def study_cost(self, spec: Mapping[str, Any], /) -> Record:
        return to_record(self._studies.cost(dict(spec)))

    def study(self, study: str) -> Record:
        return to_record(self._studies.get(study))

    def studies(self, project: str | None = None) -> list[Record]:
        return to_records(self._studies.all(self._project(project)))

    def pause_study(self, study: str) -> Record:
        return to_record(self._studies.pause(study))

    def resume_study(self, study: str) -> Record:
        return to_record(self._studies.resume(study))

    def cancel_study(self, study: str) -> Record:
        return to_record(self._studies.cancel(study))

    def next_look(self, study: str) -> Record:
        return to_record(self._studies.next_look(study))

    def move_study(self, study: str, project: str | None) -> Record:
        return to_record(self._studies.move(study, Destination.parse({"project": project}).project))

    def delete_study(self, study: str) -> None:
        self._studies.delete(study)
