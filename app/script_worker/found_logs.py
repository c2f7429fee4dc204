"""Following the logs under a script's `{run_dir}`, with the readers that follow a watched folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from rlboard.app.index.ingest.discovery import FolderFinder
from rlboard.app.index.ingest.folder_state import FolderState
from rlboard.app.index.ingest.key_choices import KeyChoices
from rlboard.app.index.ingest.read_new_metrics import SeriesChanges
from rlboard.app.index.ingest.run_metrics import RunMetrics
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.protocol import Keys
from rlboard.app.readers.values import clean_text
from rlboard.rundir.script_output import OUTPUT, logger_number
from rlboard.series import Series


@dataclass(frozen=True)
class FoundLog:
    """What would be one run if the folder were watched."""

    name: str
    """Its path below `{run_dir}`, with whatever tells it from other runs in the same files."""
    place: str
    """The folder that has its files, from the run's."""
    format: str
    """The format of its main file, or `start_run`."""
    metrics: RunMetrics
    problems: list[str]


def _name(place: str, metrics: RunMetrics, is_logger: bool) -> str:
    path = place if is_logger or not metrics.files else os.path.join(place, metrics.files[0])
    labels = [f"{label.lstrip('=')} {value}" for label, value in metrics.labels.items()]
    details = [] if metrics.is_only else labels
    if metrics.earlier_launch:
        details.append(f"launch {metrics.earlier_launch}")
    return clean_text(os.path.normpath(path) + (f" ({', '.join(details)})" if details else ""))


class LogFollower:
    """Finds the logs under a folder, at any depth, and reads what is added to them."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder
        self._finder = FolderFinder(folder, (), KeyChoices(Keys()))
        self._points = PointStore(scratch)
        self._states: dict[str, FolderState] = {}

    def close(self) -> None:
        self._points.close()

    def update(self) -> bool:
        """Read what is new, and return whether anything has changed."""
        found_now = {found.path: found for found in self._finder.search()}
        gone = self._states.keys() - found_now.keys()
        for path in gone:
            self._points.drop(self._states.pop(path).stored_series())
        has_changed = bool(gone)
        for path, found in found_now.items():
            known, changes = self._states.get(path) or found.blank_state(), SeriesChanges()
            state = self._states[path] = known.carried_over(found.reader, found.survey, Keys(), changes)
            was_own_format = known.description.own_format
            has_changed |= state.update(self._points, changes, was_own_format, trust_new_data=True)
            self._points.drop(changes.unused)
        return has_changed

    def logs(self) -> list[FoundLog]:
        """The logs in order of their paths, so that when each was found makes no difference."""
        found = []
        for path in sorted(self._states, key=lambda path: (logger_number(Path(path)) or 0, path)):
            state = self._states[path]
            place = os.path.relpath(state.path, self._folder)
            number = logger_number(Path(state.path))
            formats = {source.files[0]: source.format for source in state.survey.sources}
            for metrics in state.runs.values():
                problems = [state.index_error] if state.index_error else metrics.problems
                kind = formats.get(metrics.files[0], "") if metrics.files else ""
                if number:
                    kind, problems = "start_run", state.description.warnings + problems
                name = _name(place, metrics, bool(number))
                found.append(
                    FoundLog(name, clean_text(os.path.normpath(f"{OUTPUT}/{place}")), kind, metrics, problems)
                )
        return found

    def read(self, series_ids: dict[str, int]) -> dict[str, Series]:
        return dict(zip(series_ids, self._points.read(list(series_ids.values())), strict=True))

    def unread(self) -> list[str]:
        """A sentence for each file that looks like a log and was not read."""
        skipped = [path for paths in self._finder.skipped.values() for path in paths if not path.is_routine]
        return [
            clean_text(f"{os.path.relpath(path.path, self._folder)} was not read: {path.reason}")
            for path in skipped
        ]
