"""`Client`'s methods for sweeps."""

from collections.abc import Mapping
from typing import Any

from rlboard.client.base import BaseClient, path_of, without_nones
from rlboard.polling import Record, RunRef, wait_for
from rlboard.projects import with_default_project


class SweepMethods(BaseClient):
    """Submitting, following and controlling sweeps."""

    def submit_sweep(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Queue a sweep. The spec is a dictionary, keywords, or both."""
        return self._post_idempotent("/sweeps", {**(spec or {}), **fields})

    def sweep_cost(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Check a sweep's spec, and get its `space` and its least and most `runs` and `steps`."""
        body = with_default_project({**(spec or {}), **fields}, self.project)
        return self._send("POST", "/sweeps/cost", "spec", body)

    def sweep(self, sweep: RunRef, **options: Any) -> Record:
        """Get a sweep. Filters and scoring options apply to its `members`, `best` and `importances`."""
        return dict(self._get(path_of(sweep, "sweeps"), **options).json())

    def sweeps(self, project: str | None = None) -> list[Record]:
        """List the sweeps, the newest first."""
        return self._list("sweeps", project=project)

    def wait_sweep(self, sweep: RunRef, timeout: float | None = None) -> Record:
        """Wait until the sweep has ended, and return it; check its `state`. May raise `TimeoutError`."""
        return wait_for(self.sweep, [sweep], timeout)[0]

    def pause_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(sweep, 'sweeps')}/pause").json())

    def resume_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(sweep, 'sweeps')}/resume").json())

    def cancel_sweep(self, sweep: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(sweep, 'sweeps')}/cancel").json())

    def confirm_sweep(self, sweep: RunRef, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queue the sweep's top configurations, or a population's winning schedule, on unused seeds."""
        return self._queue(
            f"{path_of(sweep, 'sweeps')}/confirm", {"top": top, "seeds": seeds}, params=without_nones(options)
        )

    def move_sweep(self, sweep: RunRef, project: str | None) -> Record:
        """Move a sweep, its runs and those that confirm it to a project, or with None out of theirs."""
        return self._send("PATCH", path_of(sweep, "sweeps"), "project", {"project": project})

    def delete_sweep(self, sweep: RunRef) -> None:
        """Delete a sweep together with its runs."""
        self._request("DELETE", path_of(sweep, "sweeps"))
