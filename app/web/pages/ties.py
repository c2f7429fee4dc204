"""What a page offers for a tie: the study that is about it, or else the one that would settle it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rlboard.app.analytics.ties import Tie, is_scored_alike
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.layout import DataFolder
from rlboard.study.record import read_study
from rlboard.study.verdicts import StudyVerdict, verdict_of


class TieOffer(NamedTuple):
    """A tie, with the study of its rows by the same score, if there is one that was not cancelled."""

    tie: Tie
    study: str | None = None
    verdict: StudyVerdict | None = None


def _offer(data: DataFolder, env: str | None, tie: Tie) -> TieOffer:
    for study_id in tie.studies:
        with suppress(NotFound, WrongState):
            record = read_study(data, study_id)
            for contest in record.contests:
                is_abandoned = record.cancelled and not contest.has_ended
                if contest.env == env and not is_abandoned and is_scored_alike(tie, contest.scoring):
                    return TieOffer(tie, study_id, verdict_of(record, contest))
    return TieOffer(tie)


def tie_offers(data: DataFolder, env: str | None, ties: Iterable[Tie]) -> list[TieOffer]:
    return [_offer(data, env, tie) for tie in ties]
