"""What the index knows of one folder, and how that is brought up to date."""

import logging
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from rlboard.app.index.ingest.read_new_metrics import SeriesChanges, SourceState, Stamp, stamps_of
from rlboard.app.index.ingest.run_metrics import RunMetrics, build_run_metrics
from rlboard.app.index.ingest.run_parts import RunParts, runs_in
from rlboard.app.index.scores import RETURNS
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

log = logging.getLogger("rlboard")

_LEAST_SILENCE_SECONDS, _MOST_SILENCE_SECONDS = 60.0, 600.0
# Files that were all written within this time have been copied or exported, and are not being trained.
_ONE_GO_SECONDS = 2.0
_ATARI = re.compile(r"NoFrameskip|^ALE/")
_ATARI_FRAME_SKIP = 4


class FolderState(msgspec.Struct, omit_defaults=True, gc=False):
    """One thread at a time may read it, and needs no lock for that."""

    path: str
    reader: str
    survey: Survey
    keys: Keys = Keys()
    """What the user has chosen on the page of one of its runs."""
    last_description: Description | None = None
    description_stamps: list[Stamp] | None = None
    tracks: list[SourceState] = []
    runs: dict[str, RunMetrics] = {}
    """Its runs, by what tells them apart."""
    frame_skip: int = 1
    index_error: str | None = None

    def __post_init__(self) -> None:
        self.tracks = self.tracks or [SourceState(source) for source in self.survey.sources]

    def blank(self) -> "FolderState":
        return FolderState(self.path, self.reader, self.survey, self.keys)

    def carried_over(self, blank: "FolderState", growth: SeriesChanges) -> "FolderState":
        """This entry, for its folder as that now is. Sources that are as they were are not read again."""
        if (self.reader, self.survey, self.keys) == (blank.reader, blank.survey, blank.keys):
            return self
        same = {track.source: track for track in self.tracks if self.keys == blank.keys}
        blank.tracks = [same.get(track.source, track) for track in blank.tracks]
        blank.runs, blank.frame_skip = self.runs, self.frame_skip
        growth.unused += set(self.stored_series()) - set(blank.stored_series())
        return blank

    def forget_tracks(self, growth: SeriesChanges) -> None:
        growth.unused += [number for track in self.tracks for number in track.stored_series()]
        self.tracks = [SourceState(track.source) for track in self.tracks]

    def stored_series(self) -> list[int]:
        derived = [log.derived for log in self.runs.values() if log.derived is not None]
        return derived + [number for track in self.tracks for number in track.stored_series()]

    def data_bytes(self) -> int:
        files = [name for source in self.survey.sources if not source.copy_of for name in source.files]
        return sum(stamp[1] for stamp in stamps_of(self.path, files) if stamp)

    def unread_bytes(self) -> int:
        stamps = [stamp for track in self.tracks if not track.source.copy_of for stamp in track.stamps]
        return self.data_bytes() - sum(stamp[1] for stamp in stamps if stamp)

    def can_be_stored(self) -> bool:
        """A name that is not valid Unicode cannot be encoded."""
        try:
            return bool(msgspec.msgpack.encode([self.path, self.survey]))
        except UnicodeEncodeError:
            return False

    def is_gone(self) -> bool:
        stamps = [stamp for track in self.tracks for stamp in track.stamps]
        return bool(stamps) and not any(stamps)

    def has_new_data(self) -> bool:
        return any(track.has_new_data(self.path) for track in self.tracks)

    def _description_stamps(self) -> list[Stamp]:
        return stamps_of(self.path, self.survey.config + self.survey.described_by)

    def has_new_description(self) -> bool:
        return self._description_stamps() != self.description_stamps

    @property
    def is_provisional(self) -> bool:
        return self.last_description is None or self.last_description.provisional

    @property
    def description(self) -> Description:
        """What holds for each of its runs."""
        return self.last_description or Description(source=self.reader, name="")

    def describe(self) -> bool:
        """Whether the description changed."""
        folder, before = Path(self.path), self.last_description
        self.description_stamps = self._description_stamps()
        try:
            self.last_description = READERS[self.reader].describe(folder, self.survey)
        except Exception as error:
            # Whatever one folder does to a reader, the other runs must still show.
            if not is_transient(error):
                log.exception("%s could not be described", folder)
            warning = clean_text(f"its settings could not be read: {summarise(error)}")
            self.last_description = Description(
                source=self.reader, name=clean_text(folder.name), warnings=[warning], alone=True
            )
            if is_transient(error):
                last_known = before or self.last_description
                self.last_description = msgspec.structs.replace(
                    last_known, warnings=[warning], provisional=True
                )
        self.last_description.hide_credentials(folder)
        if self.last_description.created_at is None:
            self.last_description.created_at = oldest_file_time(folder, self.survey)
        return self.last_description != before

    def describe_run(self, run: RunMetrics) -> Description:
        about = describe_run(
            self.description,
            Path(self.path),
            run.labels,
            run.facts,
            run.keys,
            run.earlier_launch,
            run.is_only,
        )
        warnings = [self.index_error] if self.index_error else run.warnings(about)
        return msgspec.structs.replace(about, warnings=warnings)

    def read(self, points: PointStore, growth: SeriesChanges) -> None:
        self.index_error = None
        self._read_tracks(points, growth)
        if (frame_skip := self._frame_skip()) != self.frame_skip:
            self.frame_skip = frame_skip
            for place, track in enumerate(self.tracks):
                if track.source.format == "monitor":
                    growth.unused += track.stored_series()
                    self.tracks[place] = SourceState(track.source)
            self._read_tracks(points, growth)
        self.assemble(points, growth)

    def assemble(self, points: PointStore, growth: SeriesChanges) -> None:
        """Makes `logs` anew from the tracks."""
        is_own, logs = self.description.own_format, {}
        keys = self.keys if self.description.can.choose_return else Keys()
        for run in runs_in(self.tracks, as_one=is_own):
            before = self.runs.get(run.name)
            logs[run.name] = now = build_run_metrics(run, keys, is_own, before, growth.newest, points)
            if self._counts_frames() and now.step_key == "cumulative l":
                now.step_unit = "frames"
            if self.description.state == "unknown" and run.is_last_launch:
                self._note_write(run, now, before, growth)
        growth.unused += [each.derived for each in self.runs.values() if each.derived is not None]
        self.runs = logs

    def _reading(self, source: LogSource) -> ReadRequest:
        writer: Writer = "ray" if self.reader == "ray" else "other"
        if self.description.own_format and source.files == (METRICS,):
            writer = "rlboard" if self.description.can.train else "start_run"
        return ReadRequest(Path(self.path), source, self.keys.over(source.keys), writer, self.frame_skip)

    def _read_tracks(self, points: PointStore, growth: SeriesChanges) -> None:
        filled: set[str] = set()
        for place, track in enumerate(self.tracks):
            if not filled.isdisjoint(track.source.copy_of):
                growth.unused += track.stored_series()
                self.tracks[place] = SourceState(
                    track.source, stamps_of(self.path, track.source.files), is_copy=True
                )
                continue
            if track.is_copy:
                track = self.tracks[place] = SourceState(track.source)
            track.read(self._reading(track.source), points, growth)
            if self._has_results(track):
                filled.update(track.source.files)

    def _has_results(self, track: SourceState) -> bool:
        if self.reader == "ray":
            return any(share.series for share in track.shares.values())
        meanings = (track.meaning(key) for share in track.shares.values() for key in share.candidates)
        return any(meaning and meaning.canonical in RETURNS for meaning in meanings)

    def _frames_for_each_step(self) -> float | None:
        """The monitors' count, over that of the other files or of the saved model."""
        last_steps = {True: [0], False: [self.description.trained_steps or 0]}
        for track in self.tracks:
            for share in track.shares.values():
                last_steps[track.source.format == "monitor"] += share.last_steps.values()
        frames, steps = max(last_steps[True]) * self.frame_skip, max(last_steps[False])
        return frames / steps if steps else None

    def _frame_skip(self) -> int:
        """SB3 puts the monitor inside `AtariWrapper`, so that it counts frames."""
        if (
            self.description.frame_skip
            or self.frame_skip > 1
            or not _ATARI.search(self.description.env or "")
        ):
            return self.description.frame_skip or self.frame_skip
        # Unfinished episodes lower the ratio, and evaluations that lag behind raise it.
        return _ATARI_FRAME_SKIP if 2.1 < (self._frames_for_each_step() or 0) < 4.6 else 1

    def _counts_frames(self) -> bool:
        """Whether the monitors' steps are frames, of which it is not known how many make a step."""
        if (
            self.description.frame_skip
            or self.frame_skip > 1
            or "NoFrameskip" not in (self.description.env or "")
        ):
            return False
        return not 0.8 < (self._frames_for_each_step() or 0) < 1.15

    def _modified(self, names: list[str]) -> list[float]:
        times = []
        for name in names:
            with suppress(OSError):
                times.append(os.stat(f"{self.path}/{name}").st_mtime)
        return times

    def _note_write(
        self, run: RunParts, now: RunMetrics, before: RunMetrics | None, growth: SeriesChanges
    ) -> None:
        """A run has gone quiet after three of its pauses between writes, from one to ten minutes."""
        if before:
            now.first_write, now.last_write = before.first_write, before.last_write
            if growth.newest.keys().isdisjoint(now.numbers.values()):
                now.writing_until = before.writing_until
                return
        writes = self._modified([name for track, _ in run.parts for name in track.source.files])
        last_write, now.last_write = now.last_write, max(writes, default=0.0)
        if time.time() - now.last_write > _MOST_SILENCE_SECONDS:
            return
        earlier = self._modified([".", *self.survey.config])
        now.first_write = min([*writes, *earlier, now.first_write or now.last_write])
        if now.last_write - now.first_write > _ONE_GO_SECONDS:
            pause = now.last_write - (last_write or now.last_write)
            silence = min(max(3 * pause, _LEAST_SILENCE_SECONDS), _MOST_SILENCE_SECONDS)
            now.writing_until = now.last_write + silence
