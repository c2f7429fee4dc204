"""The aggregate's figure: interquartile means, performance profiles and probabilities of improvement."""

from collections.abc import Sequence
from typing import Literal

from rlboard.app.analytics.aggregate.aggregate import Aggregate, AggregateRow, Improvement
from rlboard.app.analytics.figures.wording import first_few, shorten
from rlboard.figures.figure import Estimate, Figure, IntervalPanel, Line, LinePanel, Panel
from rlboard.wording import count

AggregatePart = Literal["rows", "profiles", "improvements"]

_MOST_ESTIMATES, _MOST_PROFILES = 20, 8
_MOST_PAIRS_BESIDE_OTHERS = 6
_MOST_WARNINGS = 5


def _means(rows: Sequence[AggregateRow]) -> IntervalPanel:
    def remark(row: AggregateRow) -> str:
        facts = {f"{row.failed} failed": row.failed, "provisional": row.provisional}
        return ", ".join(fact for fact, holds in facts.items() if holds)

    estimates = [
        Estimate(shorten(row.label), row.iqm, row.iqm_low, row.iqm_high, remark(row))
        for row in rows
        if row.iqm is not None
    ]
    return IntervalPanel(title="Interquartile mean", x_label="score", estimates=estimates)


def _profiles(rows: Sequence[AggregateRow]) -> LinePanel:
    lines = []
    for row in rows:
        if profile := row.profile:
            band = (profile.low, profile.high) if profile.low and profile.high else None
            lines.append(Line(shorten(row.label), profile.threshold, profile.share, band))
    return LinePanel(
        title="Performance profiles",
        x_label="score",
        y_label="share of runs above it",
        lines=lines,
        y_range=(-0.03, 1.03),
    )


def _improvements(pairs: Sequence[Improvement]) -> IntervalPanel:
    estimates = [
        Estimate(
            f"{shorten(pair.a)} beats {shorten(pair.b)}", pair.probability, pair.low, pair.high, pair.verdict
        )
        for pair in pairs
    ]
    return IntervalPanel(
        title="Probability of improvement",
        x_label="probability",
        estimates=estimates,
        x_range=(0, 1),
        reference=0.5,
    )


def aggregate_figure(result: Aggregate, part: AggregatePart | None = None) -> Figure:
    """The figure of an aggregate, with a panel for each of its tables, or only for `part`."""
    title = f"Scores across {count(len(result.envs), 'environment')}"
    ranked = [row for row in result.rows if row.iqm is not None]
    warnings = [shorten(warning, 300) for warning in result.warnings[:_MOST_WARNINGS]]
    if more := len(result.warnings[_MOST_WARNINGS:]):
        warnings.append(f"The JSON has {count(more, 'more warning')}.")
    if not ranked:
        return Figure(
            title, [], [], ["Nothing to draw: no run with a known environment has a score.", *warnings]
        )
    if unranked := [row.label for row in result.rows if row.iqm is None]:
        warnings.append(f"Not ranked, for lack of a score on every environment: {first_few(unranked)}.")

    panels: list[Panel] = []
    if part in (None, "rows"):
        panels.append(_means(ranked[:_MOST_ESTIMATES]))
        if rest := [row.label for row in ranked[_MOST_ESTIMATES:]]:
            warnings.append(f"Left out, below the top {_MOST_ESTIMATES}: {first_few(rest)}.")
    if part in (None, "profiles"):
        panels.append(_profiles(ranked[:_MOST_PROFILES]))
    if part in (None, "improvements") and result.improvements:
        # All 28 pairs under the other panels would not fit on a page.
        is_whole = part or len(result.improvements) <= _MOST_PAIRS_BESIDE_OTHERS
        pairs = [pair for pair in result.improvements if is_whole or pair.a == ranked[0].label]
        panels.append(_improvements(pairs))
        if not is_whole:
            warnings.append("Only the leader's pairs are drawn; table=improvements draws them all.")
    if not panels:
        return Figure(title, [], [], ["Nothing to draw: a probability of improvement needs two ranked rows."])
    if part != "rows" and len(ranked) > _MOST_PROFILES:
        warnings.append(f"Profiles and pairs are only for the top {_MOST_PROFILES} of {len(ranked)}.")
    notes = [
        f"Scores on {first_few(result.envs)}.",
        "Bars and bands are 95% bootstrap intervals, and are absent where seeds give no spread.",
    ]
    return Figure(title, panels, notes, warnings)
