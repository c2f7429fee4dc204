"""A study's verdict on each environment, read from its record. Nothing is computed again."""

from dataclasses import dataclass

from rlboard.study.comparability import EQUAL_LENGTHS
from rlboard.study.decision import StudyOutcome
from rlboard.study.record import Contest, StudyRecord
from rlboard.wording import count


@dataclass(frozen=True)
class StudyVerdict:
    """Where a study stands on one environment."""

    outcome: StudyOutcome
    winner: str | None
    remaining: list[str]
    """The variants that have not been dropped."""
    text: str


def unequal_steps(contest: Contest) -> str | None:
    """Words for how a variant that is still there has more steps than a rival, if one does."""
    trained = [variant for variant in contest.variants if not variant.baseline]
    live = [variant for variant in contest.live if not variant.baseline]
    if not live or contest.scoring.budget:
        return None
    longest, shortest = max(live, key=lambda one: one.steps), min(trained, key=lambda one: one.steps)
    if longest.steps <= EQUAL_LENGTHS * shortest.steps:
        return None
    return f"{longest.name} has more steps than {shortest.name}, {longest.steps:,} against {shortest.steps:,}"


def _text(record: StudyRecord, contest: Contest) -> str:
    decision = contest.decision
    if decision is None:
        if record.cancelled:
            return "The study was cancelled before its first look, so there is no verdict."
        return f"There is no verdict yet: the first look is at {record.min_seeds:,} seeds of each variant."
    if contest.has_ended or len(contest.variants) == 1:
        return decision.text
    *others, last = (variant.name for variant in contest.live)
    seeds = count(decision.looks[-1].seeds, "seed")
    close = f"After {seeds}, {', '.join(others)} and {last} are too close to call"
    if record.cancelled:
        return f"{close}, and the study was cancelled."
    if record.is_waiting(contest):
        return (
            f"{close}, and the next look would be at {record.schedule[contest.looks_taken]:,} seeds of each."
        )
    return decision.text


def verdict_of(record: StudyRecord, contest: Contest) -> StudyVerdict:
    """The verdict. A study that is cancelled before it has one is `undecided`."""
    decision, text = contest.decision, _text(record, contest)
    if decision and (unequal := unequal_steps(contest)):
        text = f"{text.removesuffix('.')}; but {unequal}."
    remaining = [variant.name for variant in contest.live]
    if decision and contest.has_ended:
        return StudyVerdict(decision.outcome, decision.winner, remaining, text)
    return StudyVerdict("undecided" if record.cancelled else "continue", None, remaining, text)
