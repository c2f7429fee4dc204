"""`Client`'s methods for evaluations."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlboard.client.base import path_of, without_nones
from rlboard.client.runs import RunMethods
from rlboard.polling import Record, RunRef, id_of, wait_for_evaluation


class EvaluationMethods(RunMethods):
    """Scoring finished runs on other tasks."""

    def rescore(self, runs: RunRef | Iterable[RunRef], name: str, **task: Any) -> list[Record]:
        """Queue finished runs' best weights to play one task, so that `rank_by="NAME/return"` ranks them.

        The task is `env_kwargs`, `episodes`, `test_options`, `info` and a game's `opponent`. A name that is
        in use needs none.
        """
        ids = [id_of(runs)] if isinstance(runs, str | Mapping) else list(map(id_of, runs))
        return self._queue("/evaluations", {"runs": ids, "name": name, **without_nones(task)})

    def wait_rescore(self, runs: Iterable[RunRef], name: str, timeout: float | None = None) -> list[Record]:
        """Wait until the evaluation has finished or failed for each run, and return the runs."""
        return wait_for_evaluation(self.run, runs, name, timeout)

    def evaluations(self, **filters: Any) -> list[Record]:
        """List the evaluations, each with its task and its runs' states and scores."""
        return list(self._get("/evaluations", **filters).json()["evaluations"])

    def delete_evaluation(self, name: str, env: str | None = None, project: str | None = None) -> None:
        """Delete an evaluation's scores, and end those that are pending. The runs stay."""
        self._request(
            "DELETE", path_of(name, "evaluations"), params=without_nones({"env": env, "project": project})
        )
