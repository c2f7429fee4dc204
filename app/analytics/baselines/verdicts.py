"""The verdict of a configuration against a baseline. It rests on the test episodes, which choose nothing."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rlboard.app.analytics.baselines.pairing import Pairing, Unpaired, pair
from rlboard.app.analytics.baselines.rows import BaselineRow
from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.named_scores import NamedScoring
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.spec.measures import RETURN, SUCCESS_RATE
from rlboard.stats.confidence_intervals import ALPHA
from rlboard.stats.paired import PairedDifference
from rlboard.wording import count, number

PairedFinding = Literal["better", "worse", "close", "equal", "equivalent", "failures", "one seed", "unpaired"]


@dataclass(frozen=True)
class PairedVerdict:
    """How a configuration did against a baseline, on the same test episodes."""

    group: str
    label: str
    baseline: str
    """The baseline's group."""
    baseline_label: str
    metric: str
    finding: PairedFinding
    """The configuration is `better` or `worse`; too `close` to call; `equal` on every episode; better only
    without its `failures`; has `one seed`; or is `unpaired`, for the reason in `text`. Only a study finds
    the two `equivalent`.
    """
    text: str
    score: float | None = None
    baseline_score: float | None = None
    difference: float | None = None
    """`score` minus `baseline_score`. `low` and `high` are its 95% interval, over seeds and episodes."""
    low: float | None = None
    high: float | None = None
    percent: float | None = None
    """The difference as a percentage of the size of the baseline's score, where that has a meaning."""
    episodes: int = 0
    held_out: bool = False
    scores: dict[str, float] = field(default_factory=dict)
    """Each finished seed's mean over those episodes, by run id."""


def _percent(board: Board, pairing: Pairing, score: float) -> float | None:
    """None for a rate, for scores on either side of zero, and for a baseline that may well be at zero."""
    base = PairedDifference.of(pairing.baseline[None])
    if board.scoring.measure == SUCCESS_RATE or score * base.mean <= 0 or abs(base.mean) <= base.half_width():
        return None
    return 100 * (score - base.mean) / abs(base.mean)


def _is_ahead(difference: PairedDifference, sign: int, alpha: float) -> bool:
    return sign * difference.mean > difference.half_width(alpha)


def _finding(pairing: Pairing, sign: int, failed: int, rivals: int, is_fixed: bool) -> PairedFinding:
    table = np.array(list(pairing.seeds.values()))
    differences = table - pairing.baseline
    found = PairedDifference.of(differences)
    if not differences.any() and not failed:
        return "equal"
    if found.seeds == 1 and not is_fixed:
        return "one seed"
    if found.seeds == found.episodes == 1:
        return "close"
    if _is_ahead(found, -sign, ALPHA):
        return "worse"
    # The best of several configurations is partly lucky in its seeds, and that luck lasts into the test.
    if not _is_ahead(found, sign, ALPHA / rivals):
        return "close"
    worst = sign * min((sign * table).min(), (sign * pairing.baseline).min())
    with_failures = np.vstack([differences, *[worst - pairing.baseline] * failed])
    return "better" if _is_ahead(PairedDifference.of(with_failures), sign, ALPHA / rivals) else "failures"


def _amount(verdict: PairedVerdict, measure: str) -> str:
    """The size of the difference, with its percentage and interval, for the side that is ahead."""
    difference, details = verdict.difference or 0.0, []
    if verdict.percent is not None:
        size = abs(verdict.percent)
        details.append(f"{size:,.0f}%" if size >= 10 else f"{size:.2g}%")
    if verdict.low is not None and verdict.high is not None:
        low, high = (verdict.low, verdict.high) if difference >= 0 else (-verdict.high, -verdict.low)
        details.append(f"95% interval {number(low)} to {number(high)}")
    else:
        details.append("with no variation to give an interval")
    name = {RETURN: "return", SUCCESS_RATE: "success rate"}.get(measure, measure)
    return f"{number(abs(difference))} in {name} ({'; '.join(details)})"


def _sentence(board: Board, verdict: PairedVerdict, pairing: Pairing, failed: int, rivals: int) -> str:
    kind = "held-out test episode" if verdict.held_out else "test episode"
    where = f"On the same {count(verdict.episodes, kind)}"
    if isinstance(board.scoring, NamedScoring):
        where = f"On the same {count(verdict.episodes, 'episode')} of {board.scoring.name}"
    where += ", which are all that they share" if pairing.is_partial else ""
    ours, theirs = verdict.label, f"the baseline {verdict.baseline_label}"
    amount, lead = _amount(verdict, board.scoring.measure), board.scoring.sign * (verdict.difference or 0)
    match verdict.finding:
        case "equal":
            return f"{where}, {ours} scores exactly what {theirs} does."
        case "better" | "worse":
            verb = "beats" if verdict.finding == "better" else "loses to"
            return f"{where}, {ours} {verb} {theirs} by {amount}."
        case "failures":
            doubt = f"but not clearly once its {count(failed, 'failed seed')} count{'s' * (failed == 1)}"
        case "one seed":
            doubt = "but on one seed, so there is no verdict and the interval is for those weights alone"
        case _:
            doubt = "which is too close to call"
            if verdict.low is not None and verdict.high is not None and verdict.low * verdict.high > 0:
                doubt += f" for one of {rivals:,} configurations"
    return f"{where}, {ours} is {'ahead of' if lead >= 0 else 'behind'} {theirs} by {amount}, {doubt}."


def judge(
    board: Board, row: RowResult | BaselineRow, baseline: BaselineRow, rivals: int = 1
) -> PairedVerdict:
    """Judge a row, or another baseline, against a baseline. `rivals` is how many it was picked among."""
    if isinstance(row, BaselineRow):
        label, members, failed = row.label, [row.member] if row.score is not None else [], 0
    else:
        members = [] if row.provisional else [seed.member for seed in row.counted]
        label, failed = board.label(row), len(row.failed)
    verdict = PairedVerdict(
        row.group.id, label, baseline.group.id, baseline.label, board.scoring.test_metric, "unpaired", ""
    )
    try:
        pairing = pair(board, label, row.group, members, baseline)
    except Unpaired as why:
        return replace(verdict, text=f"There is no verdict against the baseline {baseline.label}: {why}.")
    table = np.array(list(pairing.seeds.values()))
    difference, evaluation = PairedDifference.of(table - pairing.baseline), baseline.member.run.evaluation
    low, high = difference.interval() or (None, None)
    verdict = replace(
        verdict,
        finding=_finding(pairing, board.scoring.sign, failed, rivals, isinstance(row, BaselineRow)),
        score=float(table.mean()),
        baseline_score=float(pairing.baseline.mean()),
        difference=difference.mean,
        low=low,
        high=high,
        percent=_percent(board, pairing, float(table.mean())),
        episodes=difference.episodes,
        held_out=not isinstance(board.scoring, NamedScoring)
        and any(map(evaluation.get, ("test_env_kwargs", "test_options"))),
        scores={run_id: float(values.mean()) for run_id, values in pairing.seeds.items()},
    )
    return replace(verdict, text=_sentence(board, verdict, pairing, failed, rivals))


def rivals_on(board: Board) -> int:
    """How many configurations a board's row was picked among."""
    return max(sum(not row.provisional for row in board.ranked), 1)
