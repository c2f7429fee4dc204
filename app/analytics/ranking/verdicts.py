"""Whether one row of a board is ahead of another, allowing for luck, failures and cost."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from operator import attrgetter
from typing import Literal, NamedTuple

from rlboard.app.analytics.ranking.board import Board, usual_metric
from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.analytics.ranking.row_results import RowResult, ScoredRun, score_rows, scored_until
from rlboard.app.analytics.ranking.studies import StudiedPair
from rlboard.spec.measures import RETURN
from rlboard.stats.confidence_intervals import ALPHA, Sample, holm_level, p_value
from rlboard.study.comparability import EQUAL_LENGTHS
from rlboard.wording import times

# Holm's correction needs every pair's test. With more rows, the stricter Bonferroni's stands in for it.
_MOST_ROWS_FOR_HOLM = 50

Finding = Literal["clear", "close", "failures", "steps", "one seed", "provisional", "equivalent", "beaten"]


class Lead(NamedTuple):
    """What can be said of a row's lead over another.

    It is `clear`; too `close` to call; there only with the `failures` counted, or only after more `steps`;
    or not to be judged, since a row has `one seed` or is `provisional`. Only a study finds that the two
    are `equivalent`, or that the row is `beaten` by the other.
    """

    finding: Finding
    steps_ratio: float = 1.0
    studied: StudiedPair | None = None
    """What a study says of the two, if the finding rests on that."""
    is_unplanned: bool = False
    """Whether it is `close` because it would be clear only with seeds that a study added."""

    @property
    def after_more_steps(self) -> str:
        return f"only after {times(self.steps_ratio)} the steps"


class _PairwiseTests:
    """The tests of all pairs of a board's rows. Their level keeps the chance of any false finding to 5%."""

    def __init__(self, board: Board, sample_of: Callable[[RowResult], Sample | None]) -> None:
        self._board, self._sample_of, self._sign = board, sample_of, board.scoring.sign
        self._size = board.sorted_rows.testable + len(self._samples(board.failing))
        self._strictest = ALPHA / max(self._size * (self._size - 1) // 2, 1)

    def _samples(self, rows: list[RowResult]) -> list[Sample]:
        samples = (self._sample_of(row) for row in rows if row.is_testable)
        return [sample for sample in samples if sample and sample.n > 1]

    @cached_property
    def _level(self) -> float:
        if self._size > _MOST_ROWS_FOR_HOLM:
            return self._strictest
        return holm_level([p_value(*pair) for pair in combinations(self._samples(self._board.ranked), 2)])

    def is_ahead(self, a: Sample | None, b: Sample | None) -> bool:
        if a is None or b is None or self._sign * (a.mean - b.mean) <= 0:
            return False
        p = p_value(a, b)
        return p <= self._strictest or (p <= ALPHA and p <= self._level)


def took_longer(a: RowResult, b: RowResult) -> bool:
    """Whether some seed of `a` trained for clearly more steps than the usual seed of `b`."""
    return bool(a.lengths and b.lengths) and a.lengths[-1] > EQUAL_LENGTHS * b.usual_length


def at_equal_length(board: Board, longer: RowResult, shorter: RowResult) -> tuple[list[float], list[float]]:
    """The scores of both rows' finished seeds, with the longer stopped at the shorter's length.

    A test is played only at the end, so on a board of tests the two rows' curves are compared instead.
    Rows that trained on different tasks have no curves that could be, and so get no scores.
    """
    scoring = board.scoring
    seeds: list[list[ScoredRun]] = [longer.counted, shorter.counted]
    if scoring.is_test:
        groups = [longer.group, shorter.group]
        metric = usual_metric(groups) if scoring.measure == RETURN else f"eval_{scoring.measure}"
        if isinstance(scoring, NamedScoring):
            task_of = board.snapshot.envs[board.task.env].task_of
            if task_of[longer.group.id] != task_of[shorter.group.id]:
                return [], []
            scoring = scoring.plain(metric)
        scoring = dataclasses.replace(scoring, score="final", rank_by=metric)
        seeds = [row.counted for row in score_rows(board.snapshot, groups, scoring, by_run=False)]
    seeds[0] = scored_until(board.snapshot, seeds[0], scoring, shorter.usual_length // longer.population)
    return [seed.score for seed in seeds[0]], [seed.score for seed in seeds[1]]


class LeadTests:
    """Tests whether leads on one board are significant: with and without failed seeds, and at equal steps."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._with_failures = _PairwiseTests(board, attrgetter("sample"))
        self._without_failures = _PairwiseTests(board, attrgetter("survivors"))

    def lead(self, a: RowResult, b: RowResult) -> Lead:
        """Judge the lead of `a` over `b`. Both have a score. A study of the two has the last word."""
        studies = self._board.studies
        if not studies.has_runs:
            return self._at_one_look(a, b)
        is_studied = b.group.id in studies.groups
        pair = studies.between(a.group, b.group, self._board.scoring) if is_studied else None
        if pair and (lead := self._by_study(a, b, pair)):
            return lead
        if (lead := self._at_one_look(a, b)).finding != "clear":
            return lead
        unplanned = studies.unplanned(a) | studies.unplanned(b)
        if not unplanned.isdisjoint([*a.scores, *b.scores]):
            planned = [[score for run, score in row.scores.items() if run not in unplanned] for row in (a, b)]
            if min(map(len, planned)) < 2 or not self._with_failures.is_ahead(*map(Sample.of, planned)):
                return Lead("close", is_unplanned=True)
        return lead

    def _by_study(self, a: RowResult, b: RowResult, pair: StudiedPair) -> Lead | None:
        """None if the study leaves it to the board: it has no verdict, and no seed in either row."""
        study = pair.study
        match pair.outcome:
            case "better":
                ratio = study.steps(pair.a) / max(study.steps(pair.b), 1)
                if ratio > EQUAL_LENGTHS and took_longer(a, b) and not self._holds_at_equal_length(a, b):
                    return Lead("steps", ratio, pair)
                return Lead("clear", studied=pair)
            case "worse":
                return Lead("beaten", studied=pair)
            case "equivalent":
                return Lead("equivalent", studied=pair)
            case "disputed":
                return Lead("close", studied=pair)
        if any(member.run.study for member in (*a.members, *b.members)):
            return Lead("provisional") if a.provisional or b.provisional else Lead("close", studied=pair)
        is_reversed = self._board.scoring.sign * (study.difference(pair.a, pair.b) or 0) < 0
        return Lead("close", studied=pair) if is_reversed else None

    def _at_one_look(self, a: RowResult, b: RowResult) -> Lead:
        if a.provisional or b.provisional:
            return Lead("provisional")
        if len(a.scores) < 2 or len(b.scores) < 2:
            return Lead("one seed")
        if not self._with_failures.is_ahead(a.sample, b.sample):
            return Lead("close")
        if (a.failed or b.failed) and not self._without_failures.is_ahead(a.survivors, b.survivors):
            return Lead("failures" if b.failed else "close")
        if took_longer(a, b) and not self._holds_at_equal_length(a, b):
            return Lead("steps", a.lengths[-1] / max(b.usual_length, 1))
        return Lead("clear")

    def _holds_at_equal_length(self, a: RowResult, b: RowResult) -> bool:
        ours, theirs = at_equal_length(self._board, a, b)
        if not (ours and theirs and self._without_failures.is_ahead(Sample.of(ours), Sample.of(theirs))):
            return False
        if self._board.scoring.is_test or not (a.failed or b.failed):
            return True
        ours += [a.scores[member.run.id] for member in a.failed]
        return self._with_failures.is_ahead(Sample.of(ours), b.sample)

    @cached_property
    def main_doubt(self) -> tuple[Lead, RowResult] | None:
        """Why the leader is not clear of the rest, and the row that is the cause. None if it is clear.

        A row that was tested and stays level matters more than one that could not be tested.
        """
        leader, untested, level = self._board.leader, None, None
        for other in self._board.ranked:
            if leader is None or other is leader:
                continue
            lead = self.lead(leader, other)
            if lead.finding in ("one seed", "provisional"):
                untested = untested or (lead, other)
            elif lead.finding == "equivalent":
                level = level or (lead, other)
            elif lead.finding != "clear":
                return lead, other
        return level or untested
