"""A row's verdict against a baseline, where a study has had a part in it."""

from dataclasses import replace

from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.baselines.verdicts import PairedFinding, PairedVerdict, judge
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.analytics.ranking.study_words import UNPLANNED, pair_clause
from rlboard.queries import Scoring

_FINDINGS: dict[str, PairedFinding] = {"better": "better", "worse": "worse", "equivalent": "equivalent"}


def judge_with_studies(
    board: Board, row: RowResult | BaselineRow, baseline: BaselineRow, rivals: int = 1
) -> PairedVerdict:
    """As `judge`. A study of the two has the last word, and seeds that a study added prove nothing alone."""
    verdict = judge(board, row, baseline, rivals)
    if isinstance(row, BaselineRow) or not board.studies.has_runs:
        return verdict
    unplanned = board.studies.unplanned(row)
    test = Scoring(score="test", rank_by=board.scoring.test_metric, goal=board.scoring.direction)
    pair = board.studies.between(row.group, baseline.group, test)
    if pair and not isinstance(board.scoring, NamedScoring):
        has_its_seeds = any(member.run.study for member in row.members)
        if pair.outcome != "open" or has_its_seeds:
            clause = pair_clause(pair, test, verdict.label, f"the baseline {baseline.label}")
            text = f"In the test, {clause}."
            return replace(verdict, finding=_FINDINGS.get(pair.outcome, "close"), text=text)
    if unplanned and verdict.finding in ("better", "worse"):
        planned = [seed for seed in row.counted if seed.member.run.id not in unplanned]
        if judge(board, replace(row, counted=planned), baseline, rivals).finding != verdict.finding:
            text = f"{verdict.label} is too close to call against the baseline {baseline.label}: {UNPLANNED}."
            return replace(verdict, finding="close", text=text)
    return verdict
