"""`LocalClient`'s methods for evaluations."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rlboard.cli.local_client.base import LocalBase, to_records
from rlboard.cli.output import tell
from rlboard.polling import Record

if TYPE_CHECKING:
    from rlboard.app.index.runs import Run


class LocalEvaluations(LocalBase):
    """Scoring finished runs on other tasks."""

    def rescore(self, runs: Iterable[Record], name: str, **task: Any) -> list[Record]:
        queued = self._queue_evaluation(runs, name, task)
        tell(self._queued.replace("to train.", "to play."))
        return to_records(queued)

    def _queue_evaluation(self, runs: Iterable[Record], name: str, task: Mapping[str, Any]) -> list["Run"]:
        from rlboard.app.services.evaluations.evaluations import queue_evaluation
        from rlboard.spec.evaluations import EvaluationRequest

        request = EvaluationRequest.parse({"runs": [run["id"] for run in runs], "name": name, **task})
        queued = queue_evaluation(self._scanned, request)
        for warning in queued.warnings:
            warnings.warn(warning, stacklevel=2)
        return queued.runs

    def evaluations(self, **filters: Any) -> list[Record]:
        from rlboard.app.services.evaluations.evaluations import list_evaluations

        return to_records(list_evaluations(self._selected(filters)))

    def delete_evaluation(self, name: str, env: str | None = None, project: str | None = None) -> None:
        from rlboard.app.services.evaluations.evaluations import delete_evaluation

        delete_evaluation(self._scanned, name, env, self._project(project))
