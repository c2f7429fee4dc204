"""`Client`'s methods for studies."""

from collections.abc import Mapping
from typing import Any

from rlboard.client.base import BaseClient, path_of, without_nones
from rlboard.polling import Record, RunRef, wait_for
from rlboard.projects import with_default_project


class StudyMethods(BaseClient):
    """Submitting, following and controlling studies."""

    def submit_study(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Start a study. The spec is a dictionary, keywords, or both."""
        return self._post_idempotent("/studies", {**(spec or {}), **fields})

    def study_cost(self, spec: Mapping[str, Any] | None = None, /, **fields: Any) -> Record:
        """Check a study's spec, and get the least, likely and most `runs`, `steps` and `seconds` of it."""
        return self._send(
            "POST", "/studies/cost", "spec", with_default_project({**(spec or {}), **fields}, self.project)
        )

    def study(self, study: RunRef) -> Record:
        """Get a study, with its `verdicts` and its `results` by environment."""
        return dict(self._get(path_of(study, "studies")).json())

    def studies(self, project: str | None = None) -> list[Record]:
        """List the studies with their `verdicts`, the newest first."""
        return self._list("studies", project=project)

    def wait_study(self, study: RunRef, timeout: float | None = None) -> Record:
        """Wait until the study has ended, and return it; check its `state`. May raise `TimeoutError`."""
        return wait_for(self.study, [study], timeout)[0]

    def pause_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(study, 'studies')}/pause").json())

    def resume_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(study, 'studies')}/resume").json())

    def cancel_study(self, study: RunRef) -> Record:
        return dict(self._request("POST", f"{path_of(study, 'studies')}/cancel").json())

    def next_look(self, study: RunRef) -> Record:
        """Have a `manual` study that is `waiting` train its next batch, and judge it."""
        return self._post_idempotent(f"{path_of(study, 'studies')}/next", {})

    def confirm(self, env: str, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        """Queue the top configurations on unused seeds. `leaderboard(env, fresh=True)` ranks the result.

        It warns of each configuration that it skips because it cannot be trained again.
        """
        return self._queue(
            "/confirm", {"env": env, "top": top, "seeds": seeds}, params=without_nones(options)
        )

    def move_study(self, study: RunRef, project: str | None) -> Record:
        """Move a study and its runs to a project, or with None out of theirs."""
        return self._send("PATCH", path_of(study, "studies"), "project", {"project": project})

    def delete_study(self, study: RunRef) -> None:
        """Delete a study together with its runs."""
        self._request("DELETE", path_of(study, "studies"))
