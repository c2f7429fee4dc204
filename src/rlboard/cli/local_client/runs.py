"""`LocalClient`'s methods for runs."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rlboard.cli.local_client.base import LocalBase, to_record, to_records
from rlboard.cli.output import tell
from rlboard.polling import Record
from rlboard.spec.run import Extension, RunPatch, RunSpec


class LocalRuns(LocalBase):
    """Submitting, finding and controlling runs."""

    def submit(self, spec: Mapping[str, Any], /) -> list[Record]:
        from rlboard.app.services.submitting.submit import submit_runs

        runs = submit_runs(self._workspace, RunSpec.parse(spec))
        tell(self._queued)
        return to_records(runs)

    def baseline(self, spec: Mapping[str, Any], /) -> list[Record]:
        from rlboard.app.services.submitting.baselines import submit_baseline
        from rlboard.spec.baseline import BaselineSpec

        queued = submit_baseline(self._scanned, BaselineSpec.parse(spec))
        for warning in queued.warnings:
            warnings.warn(warning, stacklevel=2)
        return to_records(queued.runs)

    def run(self, run: str) -> Record:
        return to_record(self._workspace.current_run(run))

    def runs(self, **filters: Any) -> list[Record]:
        return to_records(self._selected(filters))

    def pause(self, run: str) -> Record:
        return to_record(self._runs.control.pause(run))

    def resume(self, run: str, code: str = "submitted") -> Record:
        return to_record(self._runs.control.resume(run, code))

    def cancel(self, run: str) -> Record:
        return to_record(self._runs.control.cancel(run))

    def checkpoint(self, run: str) -> Record:
        return to_record(self._runs.control.checkpoint(run))

    def evaluate(self, run: str) -> Record:
        return to_record(self._runs.control.evaluate(run))

    def extend(self, run: str, steps: int, code: str = "submitted") -> Record:
        extension = Extension.parse({"steps": steps, "code": code})
        return to_record(self._runs.control.extend(run, extension.steps, extension.code))

    def change(self, run: str, params: Mapping[str, Any], /) -> Record:
        return to_record(self._runs.edit(run, RunPatch.parse({"params": params})))

    def prune(self, days: float = 7, dry_run: bool = False, project: str | None = None) -> list[Record]:
        return to_records(self._scanned.storage.prune(days, dry_run, self._project(project)))

    def move(self, runs: Sequence[str], project: str | None, whole: bool = False) -> Record:
        from rlboard.app.services.runs.bulk import BulkRequest, apply_bulk_action

        request = BulkRequest.parse({"action": "move", "runs": runs, "project": project, "whole": whole})
        return to_record(apply_bulk_action(request, self._runs, self._scanned))
