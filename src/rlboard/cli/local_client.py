"""`LocalClient`: the methods of `Client` that commands use, carried out on a data folder with no server.

Each method parses its arguments with the model that the route uses, calls the same service, and returns
the same record. A service is imported when it is first needed, so that a command starts quickly.
"""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.projects import unknown_project_hint
from rlboard.app.services import code_versions
from rlboard.app.services.workspace import Workspace
from rlboard.cli.output import tell
from rlboard.cli.scanning import report_skipped
from rlboard.output_files import save_weights, weights_format
from rlboard.polling import Record
from rlboard.projects import tidy_project
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.layout import DataFolder
from rlboard.scripts.declarations import read_scripts
from rlboard.spec.env_trust import OWNER
from rlboard.spec.projects import Destination
from rlboard.spec.run import Extension, RunPatch, RunSpec

if TYPE_CHECKING:
    from rlboard.app.index.runs import Run
    from rlboard.app.services.runs import RunService
    from rlboard.app.services.studies import StudyService
    from rlboard.app.services.sweeps import SweepService


def _record(result: object) -> Record:
    return dict(msgspec.to_builtins(result))


def _records(results: Iterable[object]) -> list[Record]:
    return list(map(_record, results))


def _query_and_scoring(options: Mapping[str, Any]) -> tuple[RunQuery, Scoring]:
    """Split a method's keywords into filters and scoring, as a route does with its query string."""
    filters = dict(options)
    scoring = {field.name: filters.pop(field.name, None) for field in dataclasses.fields(Scoring)}
    return RunQuery.of(filters), Scoring.of(scoring)


class LocalClient:
    """Stands in for `Client`, whose methods of the same names are documented there."""

    def __init__(
        self,
        data: DataFolder,
        imports: Sequence[str] = (),
        dirs: Sequence[Path] = (),
        scripts: Path | None = None,
    ) -> None:
        self._workspace = Workspace(data, dirs, imports, trust=OWNER, scripts=read_scripts(scripts))
        self._queued = f"Queued in {data.path}, for `rlboard serve` or `rlboard worker` to train."

    def close(self) -> None:
        self._workspace.close()

    @cached_property
    def _scanned(self) -> Workspace:
        """The workspace after all its runs have been read. A command to a single run does without that."""
        self._workspace.index.scan()
        return self._workspace

    @cached_property
    def _runs(self) -> "RunService":
        from rlboard.app.services.runs import RunService

        return RunService(self._workspace)

    def _sweeps(self, scanned: bool = True) -> "SweepService":
        from rlboard.app.services.sweeps import SweepService

        return SweepService(self._scanned if scanned else self._workspace, self._runs)

    @cached_property
    def _studies(self) -> "StudyService":
        from rlboard.app.services.studies import StudyService

        return StudyService(self._scanned, self._runs)

    def _project(self, given: str | None) -> str | None:
        """The name of the project to look in. It warns, as a server does, if no run is in that one."""
        project = tidy_project(given or "") or None
        if project and (hint := unknown_project_hint(project, self._scanned.index.project_names)):
            warnings.warn(f"project: {hint}", stacklevel=3)
        return project

    def _selected(self, filters: Mapping[str, Any]) -> list["Run"]:
        query = RunQuery.of(filters)
        return select_runs(self._scanned.index.snapshot(self._project(query.project)), query)

    def projects(self) -> list[Record]:
        from rlboard.app.services.projects import list_projects

        return _records(list_projects(self._scanned.index.runs()).projects)

    def move(self, runs: Sequence[str], project: str | None, whole: bool = False) -> Record:
        from rlboard.app.services.bulk import BulkRequest, apply_bulk_action

        request = BulkRequest.parse({"action": "move", "runs": runs, "project": project, "whole": whole})
        return _record(apply_bulk_action(request, self._runs, self._scanned))

    def move_sweep(self, sweep: str, project: str | None) -> Record:
        return _record(self._sweeps().move(sweep, Destination.parse({"project": project}).project))

    def move_study(self, study: str, project: str | None) -> Record:
        return _record(self._studies.move(study, Destination.parse({"project": project}).project))

    def move_folder(self, path: str | os.PathLike[str], project: str | None) -> Record:
        from rlboard.app.services.folders import folder_at
        from rlboard.app.services.moving import move_folder

        moved = move_folder(self._scanned, os.fspath(path), Destination.parse({"project": project}).project)
        return _record(folder_at(self._scanned, moved))

    def submit(self, spec: Mapping[str, Any], /) -> list[Record]:
        from rlboard.app.services.submit import submit_runs

        runs = submit_runs(self._workspace, RunSpec.parse(spec))
        tell(self._queued)
        return _records(runs)

    def rescore(self, runs: Iterable[Record], name: str, **task: Any) -> list[Record]:
        queued = self._queue_evaluation(runs, name, task)
        tell(self._queued.replace("to train.", "to play."))
        return _records(queued)

    def _queue_evaluation(self, runs: Iterable[Record], name: str, task: Mapping[str, Any]) -> list["Run"]:
        from rlboard.app.services.evaluations import queue_evaluation
        from rlboard.spec.evaluations import EvaluationRequest

        request = EvaluationRequest.parse({"runs": [run["id"] for run in runs], "name": name, **task})
        queued = queue_evaluation(self._scanned, request)
        for warning in queued.warnings:
            warnings.warn(warning, stacklevel=2)
        return queued.runs

    def evaluations(self, **filters: Any) -> list[Record]:
        from rlboard.app.services.evaluations import list_evaluations

        return _records(list_evaluations(self._selected(filters)))

    def delete_evaluation(self, name: str, env: str | None = None, project: str | None = None) -> None:
        from rlboard.app.services.evaluations import delete_evaluation

        delete_evaluation(self._scanned, name, env, self._project(project))

    def runs(self, **filters: Any) -> list[Record]:
        return _records(self._selected(filters))

    def baseline(self, spec: Mapping[str, Any], /) -> list[Record]:
        from rlboard.app.services.baselines import submit_baseline
        from rlboard.spec.baseline import BaselineSpec

        queued = submit_baseline(self._scanned, BaselineSpec.parse(spec))
        for warning in queued.warnings:
            warnings.warn(warning, stacklevel=2)
        return _records(queued.runs)

    def leaderboard(self, env: str | None = None, **options: Any) -> Record:
        from rlboard.app.analytics.leaderboard import leaderboard

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        return _record(leaderboard(snapshot, *_query_and_scoring(options | {"env": env})))

    def plot_curves(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        from rlboard.cli.local_figures import figure_of_curves, save_figure

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        report_skipped(self._scanned)
        return save_figure(figure_of_curves(snapshot, **options), path, format, width, note)

    def plot_aggregate(
        self,
        path: str | os.PathLike[str],
        baselines: Mapping[str, Any] | None = None,
        *,
        format: str | None = None,
        width: float | None = None,
        note: bool = True,
        **options: Any,
    ) -> Path:
        from rlboard.cli.local_figures import figure_of_aggregate, save_figure

        snapshot = self._scanned.index.snapshot(self._project(options.get("project")))
        report_skipped(self._scanned)
        return save_figure(figure_of_aggregate(snapshot, baselines, **options), path, format, width, note)

    def run(self, run: str) -> Record:
        return _record(self._workspace.current_run(run))

    def pause(self, run: str) -> Record:
        return _record(self._runs.control.pause(run))

    def resume(self, run: str, code: str = "submitted") -> Record:
        return _record(self._runs.control.resume(run, code))

    def cancel(self, run: str) -> Record:
        return _record(self._runs.control.cancel(run))

    def checkpoint(self, run: str) -> Record:
        return _record(self._runs.control.checkpoint(run))

    def evaluate(self, run: str) -> Record:
        return _record(self._runs.control.evaluate(run))

    def extend(self, run: str, steps: int, code: str = "submitted") -> Record:
        extension = Extension.parse({"steps": steps, "code": code})
        return _record(self._runs.control.extend(run, extension.steps, extension.code))

    def change(self, run: str, params: Mapping[str, Any], /) -> Record:
        return _record(self._runs.edit(run, RunPatch.parse({"params": params})))

    def prune(self, days: float = 7, dry_run: bool = False, project: str | None = None) -> list[Record]:
        return _records(self._scanned.storage.prune(days, dry_run, self._project(project)))

    def submit_sweep(self, spec: Mapping[str, Any], /) -> Record:
        from rlboard.spec.sweep import SweepSpec

        parsed = SweepSpec.parse(spec)
        # The study that ends a tuning avoids the seeds of the runs that there are.
        sweep = self._sweeps(scanned=parsed.method == "tpe").submit(parsed)
        tell(self._queued)
        return _record(sweep)

    def sweep_cost(self, spec: Mapping[str, Any], /) -> Record:
        from rlboard.spec.sweep import SweepSpec

        return _record(self._sweeps(scanned=False).preview(SweepSpec.parse(spec)))

    def sweep(self, sweep: str, **options: Any) -> Record:
        return _record(self._sweeps().get(sweep, *_query_and_scoring(options)))

    def sweeps(self, project: str | None = None) -> list[Record]:
        return _records(self._sweeps().all(self._project(project)))

    def pause_sweep(self, sweep: str) -> Record:
        return _record(self._sweeps().pause(sweep))

    def resume_sweep(self, sweep: str) -> Record:
        return _record(self._sweeps().resume(sweep))

    def cancel_sweep(self, sweep: str) -> Record:
        return _record(self._sweeps().cancel(sweep))

    def confirm_sweep(self, sweep: str, top: int = 3, seeds: int = 5, **options: Any) -> list[Record]:
        from rlboard.spec.sweep import SweepConfirmation

        wanted = SweepConfirmation.parse({"top": top, "seeds": seeds})
        confirmed = self._sweeps().confirm(sweep, wanted, *_query_and_scoring(options))
        for warning in confirmed.warnings:
            warnings.warn(warning, stacklevel=2)
        return _records(confirmed.runs)

    def submit_study(self, spec: Mapping[str, Any], /) -> Record:
        study = self._studies.submit(dict(spec))
        tell(self._queued)
        return _record(study)

    def study_cost(self, spec: Mapping[str, Any], /) -> Record:
        return _record(self._studies.cost(dict(spec)))

    def study(self, study: str) -> Record:
        return _record(self._studies.get(study))

    def studies(self, project: str | None = None) -> list[Record]:
        return _records(self._studies.all(self._project(project)))

    def pause_study(self, study: str) -> Record:
        return _record(self._studies.pause(study))

    def resume_study(self, study: str) -> Record:
        return _record(self._studies.resume(study))

    def cancel_study(self, study: str) -> Record:
        return _record(self._studies.cancel(study))

    def next_look(self, study: str) -> Record:
        return _record(self._studies.next_look(study))

    def delete_study(self, study: str) -> None:
        self._studies.delete(study)

    def code_versions(self, project: str | None = None) -> list[Record]:
        return _records(code_versions.code_versions(self._scanned, self._project(project)))

    def code_diff(self, a: str, b: str, project: str | None = None) -> Record:
        from rlboard.app.services.code_diff import code_diff

        return _record(code_diff(self._scanned, a, b, project=self._project(project)))

    def episodes(self, run: str, beside: str | None = None) -> Record:
        from rlboard.app.services.episodes import list_episodes

        return _record(list_episodes(self._scanned.index, run, beside))

    def trace(
        self, run: str, episode: int | Iterable[int] | None = None, episodes: int | None = None
    ) -> Record:
        from rlboard.app.services.traces import NO_LIMITS

        numbers = [episode] if isinstance(episode, int) else list(episode or ())
        traces = self._scanned.traces
        traces.limits = NO_LIMITS
        return dict(msgspec.json.decode(b"".join(traces.request(run, numbers, episodes).result().json())))

    def merge_code(self, versions: Iterable[str], **owner: str | None) -> list[Record]:
        wanted = code_versions.Versions.parse(owner | {"versions": list(versions)})
        return _records(code_versions.merge_versions(self._scanned, wanted))

    def split_code(self, versions: Iterable[str], **owner: str | None) -> list[Record]:
        wanted = code_versions.Versions.parse(owner | {"versions": list(versions)})
        return _records(code_versions.split_versions(self._scanned, wanted))

    def download(
        self,
        run: str | None,
        path: str | os.PathLike[str],
        *,
        checkpoint: str = "best",
        format: str | None = None,
        **options: Any,
    ) -> Path:
        from rlboard.app.services.best_weights import open_best_weights
        from rlboard.app.services.downloads import DownloadService

        kind = weights_format(path, format)
        if run:
            weights = DownloadService(self._scanned.index).open_weights(run, checkpoint)
        else:
            report_skipped(self._scanned)
            self._project(options.get("project"))
            weights = open_best_weights(self._scanned, *_query_and_scoring(options))
        if weights.warning:
            warnings.warn(weights.warning, stacklevel=2)
        if kind != "safetensors":
            exported = self._workspace.exports.convert(weights, kind)
            return save_weights(path, exported.data, exported.sha256, kind)
        with weights.file:
            return save_weights(path, weights.file.read(), weights.checkpoint.sha256 or "")
