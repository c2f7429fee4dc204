"""A population's `advance`: select among its members once all have ended a segment, and let them go on."""

from collections.abc import Sequence

import msgspec

from rlboard.experiments.protocol import Handover, Move, RunProgress
from rlboard.rundir.population import Exploit, MemberPlan
from rlboard.rundir.status import now
from rlboard.rundir.sweeps import Round, SweepRecord
from rlboard.search.population import select
from rlboard.spec.sweep import SweepSpec


def _ended_round(progress: Sequence[RunProgress], step: int) -> Round | None:
    """The scores at `step`, or None until every active member, paused or not, has got there."""
    active = [member for member in progress if not member.has_ended]
    if not active or not all(member.segment and member.segment.end >= step for member in active):
        return None
    scores = [member.segment.score if member.segment else None for member in progress]
    failed = [position for position, member in enumerate(progress) if member.state == "failed"]
    return Round(step, scores, failed)


def _exploits(record: SweepRecord, member: int, until: int) -> list[Exploit]:
    return [
        Exploit(copy.step, record.runs[copy.donor], copy.params, past.at)
        for past in record.rounds
        for copy in past.copies
        if copy.member == member and copy.step <= until
    ]


def advance_population(record: SweepRecord, progress: Sequence[RunProgress]) -> Move[SweepRecord]:
    """Decide the next round if it has ended, and release each held member whose round is decided.

    That includes a member that is catching up after a resume.
    """
    spec = SweepSpec.parse(record.spec)
    interval = spec.interval or record.steps
    handovers = []
    if ended := _ended_round(progress, (len(record.rounds) + 1) * interval):
        horizon = -(-record.steps // interval)
        decided = select(spec, record.initial, record.rounds, ended, horizon)
        rounds = [*record.rounds, msgspec.structs.replace(decided, at=now())]
        record = msgspec.structs.replace(record, rounds=rounds)
        handovers = [Handover(copy.step, copy.member, copy.donor) for copy in decided.copies]
    release = {
        position: MemberPlan(member.segment.end, _exploits(record, position, member.segment.end))
        for position, member in enumerate(progress)
        if member.segment and member.segment.end <= len(record.rounds) * interval
    }
    return Move(record, handovers=handovers, release=release)
