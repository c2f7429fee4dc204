"""The scalars of a run's event files, and how each file relates to those before it.

Each writer begins a new file. A file that overlaps an earlier one in time is "concurrent", as another
worker's is. Any other file is a new "launch" if its steps start again, and a "resume" if they go on from the
middle. A file with no training, such as that of a later evaluation, is an "addition", and replaces nothing.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from rlboard.app.readers.formats.limits import MAX_KEYS, TOO_MANY_KEYS
from rlboard.app.readers.formats.resumes import (
    Span,
    highest_before,
    is_at_start,
    previous,
    span_after,
    span_before,
    starts_again,
)
from rlboard.app.readers.formats.tail import Position, Tail, follow
from rlboard.app.readers.formats.tensorboard.event_blocks import EventBlock, next_block
from rlboard.app.readers.formats.tensorboard.event_records import Damaged
from rlboard.app.readers.protocol import Chunk, NewPoints, ReadRequest, Series
from rlboard.naming.names import event_unit_of, is_return, meaning_of

_FIRST_EVENTS_BYTES = 64 << 10
Relation = Literal["concurrent", "addition", "launch", "resume"]


class _File(msgspec.Struct, omit_defaults=True):
    position: Position = Position()
    begun: float | None = None
    last_time: float | None = None
    relation: Relation | None = None
    """How it relates to the files before it. None until it has a scalar."""
    purges: bool = False
    has_steps: bool = False
    """Whether some scalar was given a step other than 0."""
    first_steps: dict[str, int] = {}
    at_start: set[str] = set()
    """Returns whose latest point went back to the start."""
    earlier: dict[str, Span] = {}
    """The steps of each tag in the files before it."""


class _State(msgspec.Struct, omit_defaults=True):
    files: dict[str, _File] = {}
    launch: int = 1
    spans: dict[str, Span] = {}
    mixed: set[str] = set()
    """Returns that have several series of steps, which are kept as one curve."""
    has_too_many_tags: bool = False
    relations: dict[str, Relation] = {}
    """The relations that an earlier pass found out too late, by file name."""


class _Restart(Exception):
    """All files must be read again, because one has changed or its relation was guessed wrong."""


def first_events(path: Path) -> EventBlock | None:
    """Return the first events of a file, which include any settings that were logged."""
    with follow(path, Position()) as tail, suppress(Damaged):
        tail.stop_at(_FIRST_EVENTS_BYTES)
        return next_block(tail)
    return None


def _is_training_return(tag: str) -> bool:
    meaning = meaning_of(tag, by_episode=True)
    return meaning is not None and meaning.canonical == "train_return"


def _only_adds(file: _File) -> bool:
    """Whether the file lacks the training return of earlier files, or lacks steps (`add_hparams`)."""
    if file.purges or not file.earlier:
        return False
    had_training = any(map(_is_training_return, file.earlier))
    return not file.has_steps or (had_training and not any(map(_is_training_return, file.first_steps)))


def _relation(file: _File, earlier_files: list[_File]) -> Relation:
    last_times = [
        other.last_time for other in earlier_files if other.relation and other.last_time is not None
    ]
    if file.begun is not None and last_times and file.begun < max(last_times):
        return "concurrent"
    if _only_adds(file):
        return "addition"
    shared = [
        tag for tag in file.first_steps if (span := file.earlier.get(tag)) and span.highest > span.first
    ]
    deciding = list(filter(is_return, shared)) or shared
    starts = [
        is_at_start(file.first_steps[tag], file.earlier[tag].first, file.earlier[tag].highest)
        for tag in deciding
    ]
    return "launch" if 2 * sum(starts) > len(starts) and not file.purges else "resume"


def _shared_by_workers(files: list[_File]) -> set[str]:
    """Return the returns that both a concurrent file and an earlier file have."""
    shared: set[str] = set()
    seen: set[str] = set()
    if all(file.relation != "concurrent" for file in files):
        return shared
    for file in files:
        returns = set(filter(is_return, file.first_steps))
        if file.relation == "concurrent":
            shared |= returns & seen
        seen |= returns
    return shared


class _EventFilesReader:
    def __init__(self, state: _State, request: ReadRequest) -> None:
        self._state, self._request = state, request
        self._notes: list[str] = []

    def chunks(self) -> Iterator[Chunk]:
        names = self._request.source.files
        files = [self._state.files.setdefault(name, _File()) for name in names]
        for place, name in enumerate(names):
            try:
                with follow(self._request.folder / name, files[place].position) as tail:
                    yield from self._read(name, tail, files[:place], files[place], files[place + 1 :])
            except Damaged:
                self._notes.append(f"{name} is damaged at byte {tail.offset:,}, and the rest was skipped")
        yield self._last_chunk()

    def _read(
        self, name: str, tail: Tail, earlier: list[_File], file: _File, later: list[_File]
    ) -> Iterator[Chunk]:
        if tail.restarted:
            raise _Restart
        file.position = tail.position()
        while block := next_block(tail):
            if any(other.relation not in (None, "concurrent") for other in later):
                raise _Restart
            chunk = self._chunk(self._add(name, block, file, earlier))
            chunk.warnings = [
                f"{name}: the record at byte {offset:,} is damaged, and was skipped"
                for offset in block.damaged
            ]
            file.position = tail.position()
            yield chunk
        if file.relation and (relation := _relation(file, earlier)) != file.relation:
            self._state.relations[name] = relation
            raise _Restart

    def _begin(self, name: str, file: _File, earlier: list[_File]) -> None:
        state = self._state
        file.earlier = dict(state.spans)
        file.relation = state.relations.get(name) or _relation(file, earlier)
        if file.relation == "launch":
            state.launch, state.spans = state.launch + 1, {}

    def _add(self, name: str, block: EventBlock, file: _File, earlier: list[_File]) -> NewPoints:
        state = self._state
        scalars = {tag.removeprefix("ray/tune/"): points for tag, points in block.scalars.items()}
        new_tags = [tag for tag in scalars if tag not in file.first_steps]
        for tag in new_tags[max(0, MAX_KEYS - len(file.first_steps)) :]:
            del scalars[tag]
            state.has_too_many_tags = True
        file.first_steps |= {tag: int(scalars[tag].step[0]) for tag in new_tags if tag in scalars}
        file.begun = block.first_time if file.begun is None else file.begun
        file.last_time = file.last_time if block.last_time is None else block.last_time
        file.has_steps = file.has_steps or any(points.step.any() for points in scalars.values())
        file.purges |= block.purge_step is not None
        if file.relation is None and (scalars or file.purges):
            self._begin(name, file, earlier)
        curves = NewPoints(launch=state.launch, series=scalars, rewind_all=block.purge_step)
        if file.relation == "resume":
            curves.rewinds = self._rewinds(file, scalars.keys() & new_tags & file.earlier.keys())
        for tag, points in scalars.items():
            span = state.spans.get(tag) or span_before(points.step)
            if is_return(tag) and not file.purges and file.relation != "concurrent":
                self._note_restarts(file, tag, points, span, is_new=tag in new_tags)
            state.spans[tag] = span_after(span, points.step)
        return curves

    def _rewinds(self, file: _File, tags: set[str]) -> dict[str, int]:
        """Return the step from which a resumed run replaces the old points of each tag."""
        rewinds = {}
        for tag in tags:
            step, earlier = file.first_steps[tag], file.earlier[tag]
            if step > earlier.highest:
                continue
            if earlier.highest == earlier.first or not is_at_start(step, earlier.first, earlier.highest):
                rewinds[tag] = step
            elif is_return(tag) and not file.purges:
                self._state.mixed.add(tag)
        return rewinds

    def _note_restarts(self, file: _File, tag: str, points: Series, span: Span, is_new: bool) -> None:
        """Mark a return as mixed if its steps start again within a file.

        A single last point at the start does not count, since it may have been logged with no step.
        """
        step = points.step
        went_back = step < previous(step, step[0] if is_new else span.last)
        if went_back.any():
            counted = span.points + np.arange(len(step))
            went_back &= starts_again(step, span.first, highest_before(step, span), counted)
        if tag in file.at_start or went_back[:-1].any():
            self._state.mixed.add(tag)
        file.at_start.discard(tag)
        if went_back[-1]:
            file.at_start.add(tag)

    def _last_chunk(self) -> Chunk:
        """Make the final chunk, with the notes that depend on every file."""
        state, chunk = self._state, self._chunk()
        chunk.notes = self._notes
        if state.has_too_many_tags:
            chunk.notes.append(f"the event files have {TOO_MANY_KEYS}")
        chunk.notes += [
            f"{tag} was logged over the same steps more than once, as by several workers; all are kept"
            for tag in sorted(state.mixed | _shared_by_workers(list(state.files.values())))
        ]
        return chunk

    def _chunk(self, *runs: NewPoints) -> Chunk:
        state = self._state
        units = {event_unit_of(tag) for tag in state.spans if is_return(tag)}
        return Chunk(
            state,
            list(runs),
            step_key="step",
            # As rsl_rl and rl_games log each return a second time.
            other_step_keys={tag: "seconds" for tag in state.spans if tag.endswith("/time")},
            unit="iterations" if "iterations" in units else None,
        )


def read_events(request: ReadRequest, cursor: Any) -> Iterator[Chunk]:
    """Read the new scalars of a run's event files."""
    state = msgspec.convert(cursor, _State)
    while True:
        try:
            yield from _EventFilesReader(state, request).chunks()
            return
        except _Restart:
            state = _State(relations=state.relations)
            yield Chunk(state, restart=True)
