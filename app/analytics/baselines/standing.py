"""Where a board's baselines stand: their rows, the leader's verdict against each, and the words for that."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rlboard.app.analytics.baselines.rows import BaselineRow, baseline_rows
from rlboard.app.analytics.baselines.strays import stray_warnings, why_alone
from rlboard.app.analytics.baselines.studied import judge_with_studies
from rlboard.app.analytics.baselines.verdicts import PairedVerdict, judge, rivals_on
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.grouping.groups import Group
from rlboard.wording import number

_SHORT_VERDICTS = {
    "better": "beaten in the test",
    "worse": "wins the test",
    "close": "too close to call",
    "equal": "level in the test",
    "equivalent": "equivalent in a study",
    "failures": "beaten only without failures",
    "one seed": "the leader has one seed: no verdict",
    "unpaired": "no verdict",
}


class Standing:
    """The baselines of one board. `confirmed` is the leader on fresh seeds, which then stands in for it."""

    def __init__(
        self, board: Board, groups: Sequence[Group], confirmed: tuple[Board, RowResult] | None = None
    ) -> None:
        self._board, self._confirmed = board, confirmed
        self.rows = baseline_rows(board, groups)

    @cached_property
    def verdicts(self) -> dict[str, PairedVerdict]:
        """By the baseline's group: the leader's verdict, or with nothing trained, the best baseline's."""
        board = self._board
        if board.by_run or not self.rows:
            return {}
        if self._confirmed:
            return {row.group.id: judge_with_studies(*self._confirmed, row) for row in self.rows}
        if board.leader:
            return {
                row.group.id: judge_with_studies(board, board.leader, row, rivals_on(board))
                for row in self.rows
            }
        if board.groups or self.rows[0].score is None:
            return {}
        return {row.group.id: judge(board, self.rows[0], row) for row in self.rows[1:]}

    @cached_property
    def main_verdict(self) -> PairedVerdict | None:
        """The verdict against the baseline that did best in the test, which is the one to beat."""
        sign = self._board.scoring.sign
        paired = [verdict for verdict in self.verdicts.values() if verdict.difference is not None]
        hardest = min(paired, key=lambda verdict: sign * (verdict.difference or 0), default=None)
        return hardest or next(iter(self.verdicts.values()), None)

    def short_verdict(self, row: BaselineRow) -> str | None:
        """The words in a baseline's row."""
        verdict = self.verdicts.get(row.group.id)
        return row.why_unscored or (_SHORT_VERDICTS[verdict.finding] if verdict else None)

    def is_above(self, baseline: BaselineRow, score: float | None) -> bool:
        """Whether a baseline's row goes above one with this score. It has to be beaten, so it wins a tie."""
        if baseline.score is None or score is None:
            return baseline.score is not None
        return self._board.scoring.sign * (baseline.score - score) >= 0

    @property
    def is_leader_unbeaten(self) -> bool:
        """Whether the leader is above every baseline, and has beaten each that it could be paired with."""
        leader = self._board.leader
        score = leader.sample.mean if leader and leader.sample else None
        is_top = not any(self.is_above(row, score) for row in self.rows)
        return is_top and all(verdict.finding in ("better", "unpaired") for verdict in self.verdicts.values())

    def untrained_headline(self) -> str:
        """The headline of a board that has only baselines."""
        best = self.rows[0]
        if best.score is None:
            return f"No baseline has a score on {self._board.metric}, and no trained run is here."
        return (
            f"{best.label} scores {number(best.score)} as a baseline, and no trained run is here to beat it."
        )

    def _reversal(self, row: BaselineRow, verdict: PairedVerdict) -> Iterator[str]:
        board = self._board
        if verdict.difference and row.score is not None and board.leader and board.leader.sample:
            is_above = self.is_above(row, board.leader.sample.mean)
            if is_above == (board.scoring.sign * verdict.difference > 0) and not board.scoring.is_test:
                played = "held-out test" if verdict.held_out else "test"
                order = f"{row.label} {'above' if is_above else 'below'} {board.label(board.leader)}"
                scores = f"{number(verdict.baseline_score)} against {number(verdict.score)}"
                yield (
                    f"The table has {order}, by {board.metric} during training. The verdict goes by the best "
                    f"weights' {played}, where the baseline has {scores}. The score test gives that order."
                )

    def warnings(self) -> Iterator[str]:
        """What the headline's one verdict leaves unsaid, and the baselines that missed this board."""
        board = self._board
        for row in self.rows:
            if verdict := self.verdicts.get(row.group.id):
                yield from self._reversal(row, verdict)
                if (
                    verdict.finding == "unpaired"
                    and verdict is not self.main_verdict
                    and row.score is not None
                ):
                    yield verdict.text
        if board.groups and not board.groups[0].first.run.confirms:
            yield from stray_warnings(board.snapshot, board.task, board.scoring.played_on)
        elif self.rows:
            yield from why_alone(board.snapshot, self.rows[0].member.run)
