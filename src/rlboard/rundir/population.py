"""The files through which a member of a population (PBT or PB2) and the supervisor talk.

A member trains in segments of one interval each. At the end of a segment its worker saves, writes
`segment.json` and exits. The supervisor answers in `selection.json`: how far the member may go on, and which
other member it is to copy first. Either file is written again if it is damaged or gone.
"""

from pathlib import Path
from typing import Any

import msgspec

from rlboard.rundir.atomic import read_json_or_none, refresh_folder, write_json
from rlboard.rundir.layout import SEGMENT, SELECTION, STATES


class SegmentResult(msgspec.Struct, frozen=True):
    """`segment.json`: the last segment that the member finished, and its score."""

    end: int = 0
    """The nominal end of the segment, a multiple of the interval."""
    step: int = 0
    """The step at which the member stopped: `end`, rounded up to a multiple of `n_envs`."""
    score: float | None = None


class Exploit(msgspec.Struct, frozen=True):
    """PBT's exploit step: at `step`, load the donor's checkpoint and go on with `params`."""

    step: int
    donor: str
    """The id of the run that is copied."""
    params: dict[str, Any]
    at: str


class MemberPlan(msgspec.Struct, frozen=True):
    """`selection.json`: the supervisor's decisions for this member so far."""

    released: int = 0
    """The end of the last segment that the member may train beyond."""
    exploits: list[Exploit] = msgspec.field(default_factory=list, name="handovers")


def read_segment(folder: Path) -> SegmentResult:
    """Read the member's last result. With no readable file, it is that of a member that has not begun."""
    refresh_folder(folder)
    return read_json_or_none(folder / SEGMENT, SegmentResult) or SegmentResult()


def read_member_plan(folder: Path) -> MemberPlan:
    return read_json_or_none(folder / SELECTION, MemberPlan) or MemberPlan()


def write_segment(folder: Path, segment: SegmentResult) -> None:
    write_json(folder / SEGMENT, segment)


def write_member_plan(folder: Path, plan: MemberPlan) -> None:
    write_json(folder / SELECTION, plan)


def is_held(folder: Path) -> bool:
    """Whether the member has finished a segment, and has to wait for the rest of its population."""
    return read_segment(folder).end > read_member_plan(folder).released


def donor_path(folder: Path, step: int) -> Path:
    """The member's own copy of its donor's full checkpoint, which the donor deletes as it trains on."""
    return folder / STATES / f"donor-{step}.safetensors"


def drop_donors(folder: Path, but: int | None = None) -> None:
    """Delete the member's copies of donors' checkpoints, except the one for step `but`."""
    for path in (folder / STATES).glob("donor-*.safetensors"):
        if but is None or path != donor_path(folder, but):
            path.unlink(missing_ok=True)
