"""A population's rounds as the API shows them: the scores, and who copied or why nobody did."""

from dataclasses import dataclass

from rlboard.rundir.sweeps import SweepRecord
from rlboard.search.exploit import TOO_FEW_SCORES
from rlboard.spec.measures import Criterion


@dataclass(frozen=True)
class SweepRound:
    """One selection among a population's members, at the end of an interval."""

    step: int
    scores: list[float | None]
    """What each member was ranked by. It is null for a member that had ended, or had no score."""
    copied: list[int]
    """The members that copied a donor. The sweep's `lineage` has the details."""
    reason: str | None
    """Why nobody copied, if nobody did."""


def describe_rounds(record: SweepRecord, criterion: Criterion) -> list[SweepRound]:
    """List the rounds so far. The record negates scores of which the lowest is best, and this undoes that."""
    is_evaluated = record.spec["base"].get("evaluation", {}).get("every") != 0
    sign = criterion.sign if is_evaluated else 1
    return [
        SweepRound(
            step=past.step,
            scores=[None if score is None else sign * score for score in past.scores],
            copied=[copy.member for copy in past.copies],
            # Truncation has only this one reason, which older records do not state.
            reason=None if past.copies else past.reason or TOO_FEW_SCORES,
        )
        for past in record.rounds
    ]
