"""`ForegroundClient`: scoring baselines and evaluations in the command's own process, with no worker."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlboard.app.services.evaluations.evaluations import take_from_queue
from rlboard.app.services.submitting.baselines import check_baseline, warnings_of
from rlboard.cli.local_client import LocalClient
from rlboard.cli.output import output_to_stderr, tell
from rlboard.cli.training import work_in_foreground
from rlboard.polling import Record
from rlboard.processes.garbage_collection import long_lived_objects
from rlboard.rundir.layout import new_run_id
from rlboard.rundir.status import status_or_none
from rlboard.spec.baseline import BaselineSpec


class ForegroundClient(LocalClient):
    """A `LocalClient` whose `baseline` and `rescore` return once the episodes have been played."""

    def baseline(self, spec: Mapping[str, Any], /) -> list[Record]:
        workspace, parsed = self._scanned, BaselineSpec.parse(spec)
        config = check_baseline(workspace, parsed)
        run_id = new_run_id(config.algorithm, config.env, config.seed)
        with output_to_stderr():
            work_in_foreground(workspace.data, run_id, config, imports=workspace.imports)
        for warning in warnings_of(workspace, parsed, workspace.current_run(run_id)):
            tell(warning)
        return [self.run(run_id)]

    def rescore(self, runs: Iterable[Record], name: str, **task: Any) -> list[Record]:
        queued = self._queue_evaluation(runs, name, task)
        for run in queued:
            for evaluation in run.evaluations:
                if evaluation.name == name:
                    self._play(Path(run.path, evaluation.folder))
            self._workspace.index.refresh_files(run.id)
        return [self.run(run.id) for run in queued]

    def _play(self, folder: Path) -> None:
        """Play a queued evaluation, unless a worker has taken it. Ctrl-C leaves the later ones queued."""
        with long_lived_objects():
            from rlboard.trainer.worker import work

        if take_from_queue(self._workspace, folder):
            with output_to_stderr():
                work(folder, self._workspace.imports)
            if (status := status_or_none(folder)) and status.state == "cancelled":
                raise KeyboardInterrupt
