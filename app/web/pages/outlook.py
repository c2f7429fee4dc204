"""Where a task stands, in a word or two, and the one step that the overview offers next."""

from typing import Literal, NamedTuple

from rlboard.app.analytics.leaderboard import BoardSummary
from rlboard.app.analytics.ranking.task_result import TaskResult
from rlboard.app.services.studies.study_views import Study, describe_study

Step = Literal["watch", "settle", "study", "confirm", "weights"]


class Badge(NamedTuple):
    """A status in a few words. `kind` chooses its colour."""

    kind: Literal["good", "close", "busy", "bad", "plain"]
    text: str


_TIE = Badge("close", "Too close to call")
_NO_VERDICT = Badge("plain", "No verdict")
_AGAINST_BASELINE = {
    "better": Badge("good", "Beats the baseline"),
    "worse": Badge("bad", "Behind the baseline"),
    "close": Badge("close", "Close to the baseline"),
    "equal": Badge("close", "Level with the baseline"),
    "equivalent": Badge("close", "Level with the baseline"),
}


class Outlook(NamedTuple):
    """The top of a task's panel."""

    badges: list[Badge]
    step: Step
    study: Study | None
    """The study on the board's score, if there is one."""
    unfinished: int
    """How many seeds are queued, training or paused."""


def _among_trained(result: TaskResult, study: Study | None) -> tuple[Badge | None, Step]:
    """How the trained rows stand. A row that is alone gets no badge."""
    board, doubt = result.board, result.lead_tests.main_doubt
    outcome = study.verdicts[board.task.env or ""].outcome if study and len(study.variants) > 1 else None
    if result.is_disputed:
        return Badge("close", "Studies disagree"), "study"
    if result.has_clear_lead:
        is_unbeaten = result.baselines.is_leader_unbeaten
        return Badge("good", "Clear winner" if is_unbeaten else "Best of the trained"), "weights"
    if outcome == "undecided":
        return Badge("close", "Study undecided"), "study"
    if result.leader_lost:
        return Badge("close", "The lead did not hold"), "weights"
    if board.leader and len(board.leader.scores) == 1 and not (study or result.fresh):
        return Badge("plain", "Needs more seeds"), "confirm"
    if doubt is None:
        return None, "weights"
    badges = {"close": _TIE, "equivalent": Badge("good", "Equivalent")}
    return badges.get(doubt[0].finding, _NO_VERDICT), "weights"


def _study_badge(study: Study) -> Badge:
    if study.hindrance:
        return Badge("bad", "Study held up")
    if study.waiting or study.state == "paused":
        return Badge("close", "Study waiting" if study.waiting else "Study paused")
    return Badge("busy", "Study under way")


def outlook_of(result: TaskResult, summary: BoardSummary) -> Outlook:
    """Work that is under way comes first, since any verdict may change before it ends."""
    board, study = result.board, None
    if result.study and summary.study and summary.study.same_score:
        study = describe_study(board.snapshot, result.study.record)
    unfinished = sum(row.statuses["training"] for row in board.all_rows)
    if study and summary.study and summary.study.outcome == "continue" and study.state != "cancelled":
        return Outlook([_study_badge(study)], "study", study, unfinished)
    if unfinished:
        return Outlook([Badge("busy", "Not finished")], "watch", study, unfinished)
    if board.by_run or board.leader is None:
        return Outlook([], "weights", study, 0)
    badge, step = _among_trained(result, study)
    against = _AGAINST_BASELINE.get(summary.baseline_verdict.finding) if summary.baseline_verdict else None
    if any(tie.spec and not tie.study for tie in summary.ties):
        step = "settle"
    return Outlook([each for each in (badge, against) if each], step, study, 0)
