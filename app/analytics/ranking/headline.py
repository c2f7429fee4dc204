"""A board in words: its headline, and each row's verdict."""

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring, why_unscored
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.study_words import UNPLANNED, repeats_caution, study_clause
from rlboard.app.analytics.ranking.task_result import FreshSeedCheck, TaskResult
from rlboard.app.analytics.ranking.verdicts import Lead
from rlboard.app.index.grouping.labels import seed_suffix
from rlboard.wording import count, number

ONE_SEED = "one seed: no verdict"
PROVISIONAL = "provisional: no verdict"
TOO_CLOSE = "too close to call"
EQUIVALENT = "equivalent in a study"

_WORTH_REPEATING = 40
"""The longest label that a headline gives twice."""


def equal_seeds(row: RowResult) -> str | None:
    """What stands in place of the interval, where the seeds give none because they are all equal."""
    sample = row.sample
    if sample is None or sample.variance != 0:
        return None
    is_whole = sample.mean.is_integer() and abs(sample.mean) < 1e9
    score = f"{sample.mean:,.0f}" if is_whole else number(sample.mean)
    if row.failed:
        return f"{count(len(row.counted), 'seed')} scored {score}, and {len(row.failed):,} failed"
    return f"all {sample.n:,} seeds scored {score}"


def _score(row: RowResult) -> str:
    return number(row.sample.mean if row.sample else None)


def _is_leader_studied(result: TaskResult) -> bool:
    """Whether a study has judged the leader against another row, so that its own seeds need not."""
    study, leader = result.study, result.board.leader
    if study is None or leader is None:
        return False
    rivals = (row for row in result.board.ranked if row.key in study.names and row is not leader)
    return result.leader_dropped or any(result.lead_tests.lead(leader, row).studied for row in rivals)


def _verdict_on_leader(result: TaskResult) -> str | None:
    if result.leader_dropped and not result.fresh_check:
        return "beaten in a study"
    if result.leader_lost:
        return "did not hold on fresh seeds"
    if (doubt := result.lead_tests.main_doubt) is None:
        if not result.has_clear_lead:
            return None
        return "clear lead" if result.baselines.is_leader_unbeaten else "clear lead among the trained"
    match doubt[0].finding:
        case "close":
            return TOO_CLOSE
        case "equivalent":
            return EQUIVALENT
        case "beaten":
            return "beaten in a study"
        case "failures":
            return "ahead only with failures counted"
        case "steps":
            return f"ahead {doubt[0].after_more_steps}"
    return "leads, with some rows not judged"


def _verdict_on_follower(lead: Lead) -> str:
    match lead.finding:
        case "clear":
            return "behind the best"
        case "equivalent":
            return EQUIVALENT
        case "beaten":
            return "better in a study"
        case "failures":
            return "behind only with failures counted"
        case "steps":
            return "trails a longer run: no verdict"
        case "one seed":
            return "the leader has one seed: no verdict"
    return TOO_CLOSE


def row_verdict(result: TaskResult, row: RowResult, lead: Lead | None) -> str | None:
    """A row's verdict, or None if there is nothing to say. `lead` is the leader's over this row."""
    if row.sample is None:
        if row.statuses["pruned"] and not row.failed:
            return "pruned"
        if isinstance(scoring := result.board.scoring, NamedScoring) and not row.failed:
            return why_unscored([member.run for member in row.members], scoring)
        return "failed" if row.failed else f"no {result.board.metric}"
    if row.provisional:
        return PROVISIONAL
    if result.board.by_run:
        return None
    is_studied = bool(lead.studied) if lead else _is_leader_studied(result)
    if row.sample.n == 1 and not is_studied:
        return ONE_SEED
    return _verdict_on_leader(result) if lead is None else _verdict_on_follower(lead)


def _has_baselines(result: TaskResult) -> bool:
    return any(row.score is not None for row in result.baselines.rows)


def _how_sure(result: TaskResult, leader: RowResult, mentioned: RowResult | None = None) -> str:
    """The clause on how sure the lead is. `mentioned` is a provisional row that the sentence names anyway."""
    board, doubt = result.board, result.lead_tests.main_doubt
    if len(leader.scores) == 1 and not _is_leader_studied(result):
        return ", on one seed: no verdict"
    if doubt is None:
        alone = "" if _has_baselines(result) else ", and no other row has a score"
        return ", clear of the rest" if len(board.ranked) > 1 else alone
    lead, rival = doubt[0], board.label(doubt[1])
    match lead.finding:
        case "close":
            why = f" ({UNPLANNED})" if lead.is_unplanned else ""
            return f", but it is too close to call against {rival}{why}"
        case "equivalent":
            return (
                ""
                if lead.studied and lead.studied.study is result.study
                else f", level with {rival} in a study"
            )
        case "beaten":
            return f", but a study found {rival} better"
        case "failures":
            return f", but is ahead of {rival} only with failures counted"
        case "steps":
            return f", but is ahead {lead.after_more_steps} of {rival}"
    tested = sum(row.is_testable for row in board.ranked) - 1
    why = "has one seed" if lead.finding == "one seed" else "has no finished seed"
    if result.studies:
        studied, has_seeds = board.studies.groups, leader.is_testable
        rivals = (row for row in board.ranked if row.key in studied or (has_seeds and row.is_testable))
        rivals = (row for row in rivals if row is not leader)
        tested = sum(result.lead_tests.lead(leader, row).finding == "clear" for row in rivals)
    others = len(board.ranked) - 1 - tested
    if len(leader.scores) == 1:
        return f", on one seed, with no verdict on {rival if others == 1 else count(others, 'other')}"
    untested = f"{rival}, which {why}" if others == 1 else f"{others:,} with too few finished seeds"
    ahead = f", and is clearly ahead of {count(tested, 'other')}" if tested else ""
    return ahead if others == 1 and mentioned else f"{ahead}, with no verdict on {untested}"


def _on_fresh_seeds(fresh: Board, fresh_check: FreshSeedCheck) -> str:
    own = _score(fresh_check.own)
    match fresh_check.status:
        case "training":
            return ", and is being tried on fresh seeds"
        case "held":
            return f", and it held on fresh seeds, with {own}"
        case "first":
            return f", and on fresh seeds it held first place with {own}, though not clearly"
        case "alone" | "level":
            return f", and it scored {own} on fresh seeds"
    if fresh_check.own.sample is None:
        return ", but it did not hold on fresh seeds, where it failed"
    if fresh_check.top is fresh_check.own:
        return f", but it did not hold on fresh seeds, where it scored {own}"
    winner, top = fresh.label(fresh_check.top).removesuffix(" (fresh seeds)"), _score(fresh_check.top)
    return f", but it did not hold on fresh seeds, where {winner} scored {top} to its {own}"


def _leaders_score(leader: RowResult) -> str:
    score = f"with {_score(leader)}"
    if leader.failed:
        return f"{score}, though {len(leader.failed):,} of its {len(leader.scores):,} seeds failed"
    equal = equal_seeds(leader)
    return f"({equal})" if equal else score


def _who_leads(result: TaskResult) -> str:
    board = result.board
    if not board.ranked:
        if any(row.failed for row in board.rows):
            return "No row has a score, since each one's seeds failed or have not finished"
        return f"No run has a score on {board.metric} yet"
    top, leader = board.ranked[0], board.leader
    if board.by_run:
        best = f"{board.label(top)} is the best single run, with {_score(top)}"
        return f"{best}, and single runs get no verdict"
    if leader is None:
        so_far = f"{board.label(top)} leads so far with {_score(top)}"
        return f"{so_far}, but none of its seeds has finished: no verdict"
    label, fresh_check = board.label(leader), result.fresh_check
    fresh = _on_fresh_seeds(result.fresh, fresh_check) if fresh_check and result.fresh else ""
    if result.leader_lost:
        return f"{label} led with {_score(leader)}{fresh}"
    score = _leaders_score(leader)
    if top is leader:
        leads = "leads the trained rows" if _has_baselines(result) else "leads"
        return f"{label} {leads} {score}{_how_sure(result, leader)}{fresh}"
    unfinished = f"while {board.label(top)} is at {_score(top)} with no finished seed"
    return f"{label} leads the finished rows {score}{_how_sure(result, leader, top)}{fresh}, {unfinished}"


def study_outcome(result: TaskResult) -> str | None:
    """What the board's study has found, as a clause. None if it has none, or one that compares nothing."""
    study, board = result.study, result.board
    if study is None or len(study.contest.variants) == 1:
        return None

    def label(name: str) -> str:
        group = study.groups.get(name, "")
        on_board = (known for known, variant in study.names.items() if variant == name)
        labels = (board.group_labels.get(known) for known in (group, *on_board))
        return next(filter(None, labels), name).removesuffix(" (fresh seeds)")

    clause = study_clause(study, board.scoring, label)
    if result.is_disputed:
        return f"{clause}, but another study found the opposite"
    own = set(study.groups.values())
    tries = sum(len(own.intersection(one.groups.values())) > 1 for one in board.studies.all if one.seeds)
    return clause + (repeats_caution(tries) if study.verdict.winner else "")


def _whose_weights(result: TaskResult) -> str | None:
    member, board = result.best_run, result.board
    if member is None or board.task.env is None:
        return None
    run = member.run
    which = seed_suffix(run) + (", which failed" if member.has_failed else "")
    label = board.group_labels[run.group]
    if len(label) > _WORTH_REPEATING and board.leader and board.leader.key == run.group:
        return f"the best weights are the leader's{which}"
    return f"the best weights are those of {label}{which}"


def _after_won_study(result: TaskResult, leader: RowResult) -> str:
    """Short sentences, with the study's verdict first, since the lead may be clear only because of that."""
    board, fresh_check = result.board, result.fresh_check
    studied = result.study.names if result.study else {}
    has_other_rivals = any(row.key not in studied for row in board.ranked)
    how_sure = _how_sure(result, leader) if has_other_rivals or not result.has_clear_lead else ""
    rows = "the trained rows" if _has_baselines(result) else "this board"
    lead = f"leads {rows} {_leaders_score(leader)}{how_sure}"
    if fresh_check:
        scores = [f"the winner scored {_score(fresh_check.own)} on fresh seeds", f"it {lead}"]
    else:
        scores = [f"the winner {lead}"]
    clauses = filter(None, [study_outcome(result), *scores, _whose_weights(result)])
    return " ".join(f"{clause[0].upper()}{clause[1:]}." for clause in clauses)


def headline(result: TaskResult) -> str:
    """Who leads, how surely, and whose weights are best; and a sentence on the baseline to beat."""
    leader = result.board.leader
    if result.baselines.rows and not result.board.groups:
        first = result.baselines.untrained_headline()
    elif leader and not result.board.by_run and leader is result.board.ranked[0] and result.leader_won_study:
        first = _after_won_study(result, leader)
    else:
        clauses = [_who_leads(result), study_outcome(result), _whose_weights(result)]
        first = "; ".join(filter(None, clauses)) + "."
    verdict = result.baselines.main_verdict
    return f"{first} {verdict.text}" if verdict else first
