"""The study that ends a `tpe` sweep, as the sweep sees it: whether there is one, and the best weights."""

from contextlib import suppress

from rlboard.app.analytics.ranking.studies import members_by_weights
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import NotFound, WrongState
from rlboard.queries import RunQuery, Scoring
from rlboard.rundir.layout import DataFolder
from rlboard.rundir.sweeps import SweepRecord
from rlboard.study.record import StudyRecord, read_study


def closing_study_of(data: DataFolder, sweep: SweepRecord) -> StudyRecord | None:
    """The sweep's study. None if it has not started, has been deleted, or has a damaged file."""
    if sweep.study:
        with suppress(NotFound, WrongState):
            return read_study(data, sweep.study)
    return None


def chosen_by_study(
    snapshot: Snapshot, study: StudyRecord | None, query: RunQuery, scoring: Scoring
) -> list[GroupMember]:
    """The runs whose weights the study's verdict recommends, the best first.

    There are none until it has stopped with a look taken, or if the request selects or scores in its own way.
    """
    if (
        study is None
        or study.is_open
        or scoring.given()
        or query.given().keys() - {"sweep", "env", "project"}
    ):
        return []
    [contest] = study.contests
    if contest.decision is None or query.env not in (None, contest.env):
        return []
    return members_by_weights(snapshot, study, contest)
