"""`LocalClient`'s methods for sweeps."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlboard.cli.local_client.base import LocalBase, query_and_scoring, to_record, to_records
from rlboard.cli.output import tell
from rlboard.polling import Record
from rlboard.spec.projects import Destination

if TYPE_CHECKING:
    from rlboard.app.services.sweeps.sweeps import SweepService


class LocalSweeps(LocalBase):
    """Submitting, following and controlling sweeps."""

    def _sweeps(self, scanned: bool = True) -> "SweepService":
        from rlboard.app.services.sweeps.sweeps import SweepService

        return SweepService(self._scanned if scanned else self._workspace, self._runs)

    def submit_sweep(self, spec: Mapping[str, Any], /) -> Record:
        from rlboard.spec.sweep import SweepSpec

        parsed = SweepSpec.parse(spec)
        # The study that ends a tuning avoids the seeds of the runs that there are.
        sweep = self._sweeps(scanned=parsed.method == "tpe").submit(parsed)
        tell(self._queued)
        return to_record(sweep)

    def sweep_cost(self, spec: Mapping[str, Any], /) -> Record:
        from rlboard.spec.sweep import SweepSpec

        return to_record(self._sweeps(scanned=False).preview(SweepSpec.parse(spec)))

    def sweep(self, sweep: str, **options: Any) -> Record:
        return to_record(self._sweeps().get(sweep, *query_and_scoring(options)))

    def sweeps(self, project: str | None = None) -> list[Record]:
        return to_records(self._sweeps().all(self._project(project)))

    def pause_sweep(self, sweep: str) -> Record:
        return to_record(self._sweeps().pause(sweep))

    def resume_sweep(self, sweep: str) -> Record:
        return to_record(self._sweeps().resume(sweep))

    def cancel_sweep(self, sweep: str) -> Record:
        return to_record(self._sweeps().cancel(sweep))

    def confirm_sweep(self, sweep: str, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        from rlboard.spec.sweep import SweepConfirmation

        wanted = SweepConfirmation.parse({"top": top, "seeds": seeds})
        confirmed = self._sweeps().confirm(sweep, wanted, *query_and_scoring(options))
        for warning in confirmed.warnings:
            warnings.warn(warning, stacklevel=2)
        return to_records(confirmed.runs)

    def move_sweep(self, sweep: str, project: str | None) -> Record:
        return to_record(self._sweeps().move(sweep, Destination.parse({"project": project}).project))
