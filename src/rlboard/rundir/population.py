"""What a member of a population and the scheduler tell each other between segments.

The worker writes `segment.json` once it has saved at the end of an interval. The scheduler answers in
`selection.json`, with how far the member may go on, and whose place it is to take first.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from rlboard.rundir.atomic import refresh_folder, write_json
from rlboard.rundir.layout import SEGMENT, SELECTION, STATES


class SegmentResult(msgspec.Struct, frozen=True):
    end: int = 0
    """A multiple of the interval."""
    step: int = 0
    """That, rounded up to a multiple of `n_envs`."""
    score: float | None = None


class Exploit(msgspec.Struct, frozen=True):
    step: int
    donor: str
    params: dict[str, Any]
    at: str


class MemberPlan(msgspec.Struct, frozen=True):
    released: int = 0
    """The last end of an interval that the member may pass."""
    exploits: list[Exploit] = msgspec.field(default_factory=list, name="handovers")


def read_segment(folder: Path) -> SegmentResult:
    """Either file is written again if it is damaged or gone."""
    refresh_folder(folder)
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode((folder / SEGMENT).read_bytes(), type=SegmentResult)
    return SegmentResult()


def read_member_plan(folder: Path) -> MemberPlan:
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode((folder / SELECTION).read_bytes(), type=MemberPlan)
    return MemberPlan()


def write_segment(folder: Path, segment: SegmentResult) -> None:
    write_json(folder / SEGMENT, segment)


def write_member_plan(folder: Path, selection: MemberPlan) -> None:
    write_json(folder / SELECTION, selection)


def is_held(folder: Path) -> bool:
    """Whether it has to wait for the rest of its population."""
    return read_segment(folder).end > read_member_plan(folder).released


def donor_path(folder: Path, step: int) -> Path:
    """The donor's full checkpoint is kept in the member's folder, since the donor goes on and drops it."""
    return folder / STATES / f"donor-{step}.safetensors"


def drop_donors(folder: Path, but: int | None = None) -> None:
    for path in (folder / STATES).glob("donor-*.safetensors"):
        if but is None or path != donor_path(folder, but):
            path.unlink(missing_ok=True)
