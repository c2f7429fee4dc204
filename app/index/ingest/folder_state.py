"""What the index has read from one folder, and how that is brought up to date."""

import logging
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rlboard.app.index.ingest.read_new_metrics import SeriesChanges, SourceState, stamps_of
from rlboard.app.index.ingest.run_metrics import RunMetrics, build_run_metrics
from rlboard.app.index.ingest.run_parts import RunParts, runs_in
from rlboard.app.index.storage.point_store import PointStore
from rlboard.app.readers.description import Description
from rlboard.app.readers.files import is_transient
from rlboard.app.readers.protocol import Keys, LogSource, ReadRequest, Survey, Writer
from rlboard.app.readers.settings.fields import oldest_file_time
from rlboard.app.readers.settings.per_run import describe_run
from rlboard.app.readers.tools import READERS
from rlboard.app.readers.values import clean_text
from rlboard.errors import summarise
from rlboard.rundir.layout import METRICS
from rlboard.scores import RETURNS
from rlboard.usercode.data_files import Stamp

log = logging.getLogger("rlboard")

_LEAST_SILENCE_SECONDS, _MOST_SILENCE_SECONDS = 60.0, 600.0
# Files that were all written within this time have been copied or exported, and are not being trained.
_ONE_GO_SECONDS = 2.0
_ATARI = re.compile(r"NoFrameskip|^ALE/")
_ATARI_FRAME_SKIP = 4


class FolderState(msgspec.Struct, omit_defaults=True, gc=False):
    """One folder's description, log sources and runs, as far as they have been read. It is kept in the cache.

    One thread at a time may update it, and needs no lock for that.
    """

    path: str
    reader: str
    survey: Survey
    keys: Keys = Keys()
    """The columns that the user has chosen on the page of one of its runs."""
    last_description: Description | None = None
    description_stamps: list[Stamp] | None = None
    sources: list[SourceState] = []
    runs: dict[str, RunMetrics] = {}
    """Its runs, by `RunParts.name`."""
    frame_skip: int = 1
    index_error: str | None = None

    def __post_init__(self) -> None:
        self.sources = self.sources or [SourceState(source) for source in self.survey.sources]

    def blank(self) -> "FolderState":
        """A state for the same folder, of which nothing has been read."""
        return FolderState(self.path, self.reader, self.survey, self.keys)

    def carried_over(self, reader: str, survey: Survey, keys: Keys, changes: SeriesChanges) -> "FolderState":
        """The state for the folder's present files and keys. Unchanged sources are not read again."""
        if (self.reader, self.survey, self.keys) == (reader, survey, keys):
            return self
        new = FolderState(self.path, reader, survey, keys, runs=self.runs, frame_skip=self.frame_skip)
        unchanged = {state.source: state for state in self.sources if self.keys == keys}
        new.sources = [unchanged.get(state.source, state) for state in new.sources]
        changes.unused += set(self.stored_series()) - set(new.stored_series())
        return new

    def _restart_sources(self, changes: SeriesChanges, only_format: str | None = None) -> None:
        """Forget what has been read from every source, or from those of one format."""
        for position, state in enumerate(self.sources):
            if only_format in (None, state.source.format):
                changes.unused += state.stored_series()
                self.sources[position] = SourceState(state.source)

    def stored_series(self) -> list[int]:
        """The ids of all its series in the point store."""
        derived = [run.derived for run in self.runs.values() if run.derived is not None]
        return derived + [series_id for state in self.sources for series_id in state.stored_series()]

    def data_bytes(self) -> int:
        files = [name for source in self.survey.sources if not source.copy_of for name in source.files]
        return sum(stamp[1] for stamp in stamps_of(self.path, files) if stamp)

    def unread_bytes(self) -> int:
        stamps = [stamp for state in self.sources if not state.source.copy_of for stamp in state.stamps]
        return self.data_bytes() - sum(stamp[1] for stamp in stamps if stamp)

    def can_be_stored(self) -> bool:
        """Whether it can be cached. A name that is not valid Unicode cannot be encoded."""
        try:
            return bool(msgspec.msgpack.encode([self.path, self.survey]))
        except UnicodeEncodeError:
            return False

    def is_gone(self) -> bool:
        """Whether all its files of metrics have been deleted."""
        stamps = [stamp for state in self.sources for stamp in state.stamps]
        return bool(stamps) and not any(stamps)

    def has_new_data(self) -> bool:
        return any(state.has_new_data(self.path) for state in self.sources)

    def _description_stamps(self) -> list[Stamp]:
        return stamps_of(self.path, self.survey.config + self.survey.described_by)

    def has_new_description(self) -> bool:
        return self._description_stamps() != self.description_stamps

    @property
    def is_provisional(self) -> bool:
        """Whether the description may change although no file does, as when a process dies."""
        return self.last_description is None or self.last_description.provisional

    @property
    def description(self) -> Description:
        """The settings and state that hold for each of its runs."""
        return self.last_description or Description(source=self.reader, name="")

    def describe(self) -> bool:
        """Read the folder's settings and state. Returns whether they have changed."""
        folder, before = Path(self.path), self.last_description
        self.description_stamps = self._description_stamps()
        try:
            description = READERS[self.reader].describe(folder, self.survey)
        except Exception as error:
            # Whatever one folder does to a reader, the other runs must still show.
            warning = clean_text(f"its settings could not be read: {summarise(error)}")
            name = clean_text(folder.name)
            description = Description(source=self.reader, name=name, warnings=[warning], alone=True)
            if is_transient(error):
                description = replace(before or description, warnings=[warning], provisional=True)
            else:
                log.exception("%s could not be described", folder)
        description.hide_credentials(folder)
        if description.created_at is None:
            description.created_at = oldest_file_time(folder, self.survey)
        self.last_description = description
        return description != before

    def describe_run(self, run: RunMetrics) -> Description:
        """The description of one of its runs, with that run's warnings."""
        shared, folder = self.description, Path(self.path)
        own = describe_run(shared, folder, run.labels, run.facts, run.keys, run.earlier_launch, run.is_only)
        warnings = [self.index_error] if self.index_error else run.warnings(own)
        return replace(own, warnings=warnings)

    def update(
        self, points: PointStore, changes: SeriesChanges, was_own_format: bool, trust_new_data: bool
    ) -> bool:
        """Read whatever is new in the folder's files. Returns whether anything was.

        With `trust_new_data`, a run that has just written metrics is not asked whether its process lives.
        """
        is_new = self.last_description is None
        # The description first: if it says finished, every point is already in the file.
        may_show_life = trust_new_data and self.description.state != "unknown"
        in_doubt = self.is_provisional and not (may_show_life and self.has_new_data())
        described = (in_doubt or self.has_new_description()) and self.describe()
        if self.description.own_format != was_own_format:
            # rlboard's own files are read by other rules.
            self._restart_sources(changes)
        # SB3's settings and saved model give the frame skip, on which the steps of its monitors depend.
        steps_may_change = described and self.reader == "sb3"
        if not (is_new or steps_may_change or self.has_new_data()):
            return described
        try:
            self.read(points, changes)
        except OSError as error:
            self._report_unstored(error, points, changes)
        return True

    def _report_unstored(self, error: OSError, points: PointStore, changes: SeriesChanges) -> None:
        """Forget points that could not be stored, and say why. The folder is read again next time."""
        log.warning("%s could not be indexed: %s", self.path, error)
        changes.unused, changes.newest = list({*changes.unused, *self.stored_series()}), {}
        self.sources, self.runs, self.frame_skip = self.blank().sources, {}, 1
        self._assemble_runs(points, changes)
        self.index_error = f"it could not be indexed: {error}"

    def read(self, points: PointStore, changes: SeriesChanges) -> None:
        """Read the new points of every source, and put the runs together again."""
        self.index_error = None
        self._read_sources(points, changes)
        if (frame_skip := self._frame_skip()) != self.frame_skip:
            self.frame_skip = frame_skip
            self._restart_sources(changes, only_format="monitor")
            self._read_sources(points, changes)
        self._assemble_runs(points, changes)

    def _assemble_runs(self, points: PointStore, changes: SeriesChanges) -> None:
        """Make `runs` anew from the sources."""
        is_own, runs = self.description.own_format, {}
        keys = self.keys if self.description.can.choose_return else Keys()
        for run in runs_in(self.sources, as_one=is_own):
            before = self.runs.get(run.name)
            runs[run.name] = metrics = build_run_metrics(run, keys, is_own, before, changes.newest, points)
            if self._counts_frames() and metrics.step_key == "cumulative l":
                metrics.step_unit = "frames"
            if self.description.state == "unknown" and run.is_last_launch:
                self._note_write(run, metrics, before, changes)
        changes.unused += [run.derived for run in self.runs.values() if run.derived is not None]
        self.runs = runs

    def _read_request(self, source: LogSource) -> ReadRequest:
        writer: Writer = "ray" if self.reader == "ray" else "other"
        if self.description.own_format and os.path.basename(source.files[0]) == METRICS:
            # Only the trainer goes back in its steps in order to resume. A script's logs are merged.
            writer = "rlboard" if self.description.can.train else "start_run"
        return ReadRequest(Path(self.path), source, self.keys.over(source.keys), writer, self.frame_skip)

    def _read_sources(self, points: PointStore, changes: SeriesChanges) -> None:
        """Read each source, except one that only copies another which has results."""
        files_with_results: set[str] = set()
        for position, state in enumerate(self.sources):
            if not files_with_results.isdisjoint(state.source.copy_of):
                changes.unused += state.stored_series()
                stamps = stamps_of(self.path, state.source.files)
                self.sources[position] = SourceState(state.source, stamps, is_copy=True)
                continue
            if state.is_copy:
                state = self.sources[position] = SourceState(state.source)
            state.read(self._read_request(state.source), points, changes)
            if self._has_results(state):
                files_with_results.update(state.source.files)

    def _has_results(self, state: SourceState) -> bool:
        if self.reader == "ray":
            return any(series.ids for series in state.runs.values())
        meanings = (state.meaning(key) for series in state.runs.values() for key in series.candidates)
        return any(meaning and meaning.canonical in RETURNS for meaning in meanings)

    def _frames_for_each_step(self) -> float | None:
        """The monitors' last step, divided by that of the other files or of the saved model."""
        monitor_steps, other_steps = [0], [self.description.trained_steps or 0]
        for state in self.sources:
            last_steps = monitor_steps if state.source.format == "monitor" else other_steps
            last_steps += [step for series in state.runs.values() for step in series.last_steps.values()]
        frames, steps = max(monitor_steps) * self.frame_skip, max(other_steps)
        return frames / steps if steps else None

    def _frame_skip(self) -> int:
        """How many frames make a step. SB3's monitor sits inside `AtariWrapper`, so it counts frames."""
        stated = self.description.frame_skip
        if stated or self.frame_skip > 1 or not _ATARI.search(self.description.env or ""):
            return stated or self.frame_skip
        # Unfinished episodes lower the ratio, and evaluations that lag behind raise it.
        return _ATARI_FRAME_SKIP if 2.1 < (self._frames_for_each_step() or 0) < 4.6 else 1

    def _counts_frames(self) -> bool:
        """Whether the monitors' steps are frames, of which it is not known how many make a step."""
        is_skip_known = self.description.frame_skip or self.frame_skip > 1
        if is_skip_known or "NoFrameskip" not in (self.description.env or ""):
            return False
        return not 0.8 < (self._frames_for_each_step() or 0) < 1.15

    def _modification_times(self, names: list[str]) -> list[float]:
        times = []
        for name in names:
            with suppress(OSError):
                times.append(os.stat(f"{self.path}/{name}").st_mtime)
        return times

    def _note_write(
        self, run: RunParts, metrics: RunMetrics, before: RunMetrics | None, changes: SeriesChanges
    ) -> None:
        """Work out until when a run with no state counts as training.

        That is for three of its pauses between writes, but for at least one minute and at most ten.
        """
        if before:
            metrics.first_write, metrics.last_write = before.first_write, before.last_write
            if changes.newest.keys().isdisjoint(metrics.series_ids.values()):
                metrics.writing_until = before.writing_until
                return
        writes = self._modification_times([name for state, _ in run.parts for name in state.source.files])
        last_write, metrics.last_write = metrics.last_write, max(writes, default=0.0)
        if time.time() - metrics.last_write > _MOST_SILENCE_SECONDS:
            return
        earlier = self._modification_times([".", *self.survey.config])
        metrics.first_write = min([*writes, *earlier, metrics.first_write or metrics.last_write])
        if metrics.last_write - metrics.first_write > _ONE_GO_SECONDS:
            pause = metrics.last_write - (last_write or metrics.last_write)
            silence = min(max(3 * pause, _LEAST_SILENCE_SECONDS), _MOST_SILENCE_SECONDS)
            metrics.writing_until = metrics.last_write + silence
