"""The weights that `/best?study=` gives: those of the variants that the study has not dropped."""

import dataclasses
from collections.abc import Callable

from rlboard.app.analytics.filters.selection import select_runs
from rlboard.app.analytics.ranking.studies import weights_of_study
from rlboard.app.index.grouping.groups import GroupMember
from rlboard.app.index.snapshot import Snapshot
from rlboard.errors import NotFound, WrongState
from rlboard.queries import RunQuery
from rlboard.spec.validation import unknown
from rlboard.study.record import Contest, StudyRecord

Ranking = Callable[[RunQuery], list[GroupMember]]


def _contest(record: StudyRecord, env: str | None) -> Contest:
    contests = {contest.env: contest for contest in record.contests}
    if env is None and len(contests) > 1:
        raise WrongState(f"env: the study has a verdict for each of {', '.join(contests)}; name one")
    if env is not None and env not in contests:
        raise NotFound(f"env: in this study, {unknown('environment', env, contests)}")
    return contests[env] if env else record.contests[0]


def best_of_study(
    snapshot: Snapshot, record: StudyRecord, query: RunQuery, rank: Ranking | None = None
) -> list[GroupMember]:
    """The runs with weights of the winner, or of the variants that remain, the best first.

    `rank` puts them in another order than the study's own score does.
    """
    contest = _contest(record, query.env)
    names = ", ".join(variant.name for variant in contest.live)
    if not contest.live:
        raise NotFound("study: every variant failed, so it has no weights to offer")
    if all(variant.baseline for variant in contest.live):
        raise NotFound(
            f"study: no trained variant is left against {names}, and a baseline has no weights; "
            "for a dropped variant's, ask for its group without the study"
        )
    ranked = rank(dataclasses.replace(query, env=contest.env)) if rank else None
    selected = {run.id for run in select_runs(snapshot, query, contest.scoring.played_on)}
    if found := weights_of_study(snapshot, record, contest, selected, ranked):
        return found
    raise NotFound(f"study: no run of {names} that matches has saved any weights")
