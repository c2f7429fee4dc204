"""A study's outcome in the words of a board or a comparison."""

from collections.abc import Callable, Sequence

from rlboard.app.analytics.ranking.studies import RankedStudy, StudiedPair, same_score
from rlboard.queries import Scoring
from rlboard.wording import count

ONE_LOOK = (
    "This board is one look at the seeds so far. Adding seeds until a lead appears finds false ones, "
    "so start a study to get more."
)
UNPLANNED = "some of these seeds come from a study that did not compare the two on this score"

_MOST_NAMED = 3


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _a_study(study: RankedStudy, scoring: Scoring) -> str:
    """As "a study on 15 fresh seeds", with its score if that is not the board's."""
    own, words = study.contest.scoring, "a study"
    if not same_score(own, scoring):
        words += f" of {own.rank_by}" if own.is_test else f" of {own.score} {own.rank_by}"
        words += f" at {own.budget:,} steps" if own.budget else ""
        words += " (the lowest first)" if own.direction == "min" else ""
    return f"{words} on {count(study.seeds, 'fresh seed')}" if study.seeds else words


def _so_far(study: RankedStudy, rivals: str) -> str:
    """Where a study stands that has not told these apart."""
    if study.record.cancelled and not study.contest.has_ended:
        return f"was cancelled with no verdict on {rivals}"
    if study.contest.has_ended:
        return f"ended undecided between {rivals}"
    if study.record.paused:
        return f"is paused, with no verdict yet on {rivals}"
    if study.is_training:
        return f"is still running, with no verdict yet on {rivals}"
    return f"has no verdict yet on {rivals}, and waits for its next look"


def repeats_caution(studies: int) -> str:
    if studies < 2:
        return ""
    return (
        f" (it is one of {studies:,} studies of these rows, and each may name a false winner 5% of the time)"
    )


def study_clause(study: RankedStudy, scoring: Scoring, label: Callable[[str], str]) -> str:
    """What a study has found. `label` gives the words for a variant."""
    verdict, start = study.verdict, _a_study(study, scoring)
    left = [label(name) for name in verdict.remaining]
    dropped = [label(one.name) for one in study.contest.variants if one.name not in verdict.remaining]
    if not left:
        return f"{start} has no winner, since {_listed(dropped)} failed"
    if verdict.winner:
        return f"{start} found {left[0]} better than {_listed(dropped)}"
    also = f", having dropped {_listed(dropped)}" if dropped else ""
    if verdict.outcome == "equivalent":
        return f"{start} found {_listed(left)} equivalent{also}"
    return f"{start} {_so_far(study, _listed(left))}{also}"


def pair_clause(pair: StudiedPair, scoring: Scoring, a: str, b: str) -> str:
    """What studies have found of two rows, which are called `a` and `b`."""
    start, caution = _a_study(pair.study, scoring), repeats_caution(pair.studies)
    match pair.outcome:
        case "better":
            return f"{start} found {a} better than {b}{caution}"
        case "worse":
            return f"{start} found {b} better than {a}{caution}"
        case "equivalent":
            return f"{start} found {a} and {b} equivalent{caution}"
        case "disputed":
            return f"studies disagree on whether {a} or {b} is better"
    if not {pair.a, pair.b} <= {*pair.study.verdict.remaining}:
        return f"{start} dropped one of {a} and {b} without telling the two apart"
    return f"{start} {_so_far(pair.study, f'{a} and {b}')}"
