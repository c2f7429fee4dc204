"""A board in words: its headline, and each row's verdict."""

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.task_result import FreshSeedCheck, TaskResult
from rlboard.app.analytics.ranking.verdicts import Lead
from rlboard.app.analytics.wording import count, number
from rlboard.app.index.grouping.labels import shorten

ONE_SEED = "one seed: no verdict"
PROVISIONAL = "provisional: no verdict"
TOO_CLOSE = "too close to call"

_WORTH_REPEATING = 40
"""The longest label that a headline gives twice."""


def equal_seeds(standing: RowResult) -> str | None:
    """What stands in place of the interval, where the seeds give none because they are all equal."""
    sample = standing.sample
    if sample is None or sample.variance != 0:
        return None
    score = (
        f"{sample.mean:,.0f}" if sample.mean.is_integer() and abs(sample.mean) < 1e9 else number(sample.mean)
    )
    if standing.failed:
        return f"{count(len(standing.counted), 'seed')} scored {score}, and {len(standing.failed):,} failed"
    return f"all {sample.n:,} seeds scored {score}"


def _score(standing: RowResult) -> str:
    return number(standing.sample.mean if standing.sample else None)


def _verdict_on_leader(outcome: TaskResult) -> str | None:
    if outcome.retrial and outcome.retrial.result == "lost":
        return "did not hold on fresh seeds"
    if (doubt := outcome.referee.main_doubt) is None:
        return "clear lead" if outcome.has_clear_lead else None
    match doubt[0].finding:
        case "close":
            return TOO_CLOSE
        case "failures":
            return "ahead only with failures counted"
        case "steps":
            return f"ahead {doubt[0].after_more_steps}"
    return "leads, with some rows not judged"


def _verdict_on_follower(lead: Lead) -> str:
    match lead.finding:
        case "clear":
            return "behind the best"
        case "failures":
            return "behind only with failures counted"
        case "steps":
            return "trails a longer run: no verdict"
        case "one seed":
            return "the leader has one seed: no verdict"
    return TOO_CLOSE


def row_verdict(outcome: TaskResult, standing: RowResult, lead: Lead | None) -> str | None:
    """`lead` is the leader's over this row. None where there is nothing to say."""
    if standing.sample is None:
        if standing.failed:
            return "failed"
        return f"no {outcome.board.metric}"
    if standing.provisional:
        return PROVISIONAL
    if outcome.board.by_run:
        return None
    if standing.sample.n == 1:
        return ONE_SEED
    return _verdict_on_leader(outcome) if lead is None else _verdict_on_follower(lead)


def _how_sure(outcome: TaskResult, leader: RowResult, mentioned: RowResult | None = None) -> str:
    """`mentioned` is a provisional row of which the sentence speaks anyway."""
    board, doubt = outcome.board, outcome.referee.main_doubt
    if len(leader.scores) == 1:
        return ", on one seed: no verdict"
    if doubt is None:
        return ", clear of the rest" if len(board.ranked) > 1 else ", and no other row has a score"
    lead, rival = doubt[0], board.label(doubt[1])
    match lead.finding:
        case "close":
            return f", but it is too close to call against {rival}"
        case "failures":
            return f", but is ahead of {rival} only with failures counted"
        case "steps":
            return f", but is ahead {lead.after_more_steps} of {rival}"
    tested = sum(each.is_testable for each in board.ranked) - 1
    others = len(board.ranked) - 1 - tested
    why = "has one seed" if lead.finding == "one seed" else "has no finished seed"
    untested = f"{rival}, which {why}" if others == 1 else f"{others:,} with too few finished seeds"
    ahead = f", and is clearly ahead of {count(tested, 'other')}" if tested else ""
    return ahead if others == 1 and mentioned else f"{ahead}, with no verdict on {untested}"


def _on_fresh_seeds(fresh: Board, retrial: FreshSeedCheck) -> str:
    own = _score(retrial.own)
    match retrial.result:
        case "training":
            return ", and is being tried on fresh seeds"
        case "held":
            return f", and it held on fresh seeds, with {own}"
        case "first":
            return f", and on fresh seeds it held first place with {own}, though not clearly"
        case "alone":
            return f", and it scored {own} on fresh seeds"
    if retrial.own.sample is None:
        return ", but it did not hold on fresh seeds, where it failed"
    winner = fresh.label(retrial.top).removesuffix(" (fresh seeds)")
    return f", but it did not hold on fresh seeds, where {winner} scored {_score(retrial.top)} to its {own}"


def _who_leads(outcome: TaskResult) -> str:
    board = outcome.board
    if not board.ranked:
        if any(each.failed for each in board.rows):
            return "No row has a score, since each one's seeds failed or have not finished"
        return f"No run has a score on {board.metric} yet"
    top, leader = board.ranked[0], board.leader
    if board.by_run:
        return (
            f"{board.label(top)} is the best single run, with {_score(top)}, and single runs get no verdict"
        )
    if leader is None:
        so_far = f"{board.label(top)} leads so far with {_score(top)}"
        return f"{so_far}, but none of its seeds has finished: no verdict"
    label, retrial = board.label(leader), outcome.retrial
    fresh = _on_fresh_seeds(outcome.fresh, retrial) if retrial and outcome.fresh else ""
    if retrial and retrial.result == "lost":
        return f"{label} led with {_score(leader)}{fresh}"
    if leader.failed:
        score = (
            f"with {_score(leader)}, though {len(leader.failed):,} of its {len(leader.scores):,} seeds failed"
        )
    else:
        score = f"({equal})" if (equal := equal_seeds(leader)) else f"with {_score(leader)}"
    if top is leader:
        return f"{label} leads {score}{_how_sure(outcome, leader)}{fresh}"
    unfinished = f"while {board.label(top)} is at {_score(top)} with no finished seed"
    return f"{label} leads the finished rows {score}{_how_sure(outcome, leader, top)}{fresh}, {unfinished}"


def _whose_weights(outcome: TaskResult) -> str:
    member, board = outcome.best_run, outcome.board
    if member is None or board.task.env is None:
        return ""
    run = member.run
    seed = "" if run.seed is None else f", seed {shorten(str(run.seed), 20)}"
    failure = ", which failed" if member.has_failed else ""
    label = board.group_labels[run.group]
    if len(label) > _WORTH_REPEATING and board.leader and board.leader.key == run.group:
        return f"; the best weights are the leader's{seed}{failure}"
    return f"; the best weights are those of {label}{seed}{failure}"


def headline(outcome: TaskResult) -> str:
    """One sentence: who leads, how sure that is, and whose weights are the best."""
    return f"{_who_leads(outcome)}{_whose_weights(outcome)}."
