"""Ranking configurations, or single runs, within each environment."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.intervals import mean_interval, too_close_to_call
from rlboard.app.analytics.standings import Basis, Scoring, Selection, Standing, ranking
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.metrics import ORACLE_NOTES, pct_oracle

Ranked = Literal["config", "run"]


@dataclass(frozen=True, slots=True)
class Row:
    rank: int | None
    env: str | None
    label: str
    group: str
    algorithm: str | None
    model: str | None
    metric: str | None
    score: float | None
    std: float | None
    low: float | None
    high: float | None
    n: int
    failed: int
    steps: int | None
    tied_with_best: bool
    runs: list[str]
    name: str
    training: int
    cancelled: int
    has_weights: bool
    clear_lead: bool
    """It is the top row, there are others, and none of them is tied with it."""
    oracle_return: float | None
    pct_oracle: float | None
    oracle_note: str | None


@dataclass(frozen=True)
class Leaderboard:
    rows: list[Row]
    warnings: list[str]
    total: int
    left_out: int


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _left_out(bases: Counter[Basis]) -> int:
    return sum(basis.left_out * times for basis, times in bases.items())


def warnings_for(bases: Counter[Basis], scoring: Scoring) -> list[str]:
    """What makes results less comparable than they look."""
    scored = [basis for basis in bases if basis.metrics]
    metrics = {metric for basis in scored for metric in basis.metrics}
    steps = {each or 0 for basis in scored for each in (basis.least_steps, basis.most_steps)}
    warnings = []
    if len(metrics) > 1:
        warnings.append(
            "Some runs are ranked on eval_return and others on train_return, which are not alike."
        )
    if steps and scoring.budget is None:
        least, most = min(steps), max(steps)
        if most * 10 > least * 11:
            warnings.append(
                f"Runs have trained for {least:,} to {most:,} steps. Set a budget to compare fairly."
            )
    if left_out := _left_out(bases):
        lacking = "a test score" if scoring.score == "test" else "a value"
        where = (
            "" if scoring.budget is None else f" in the last tenth of the budget of {scoring.budget:,} steps"
        )
        warnings.append(f"{count(left_out, 'run')} left out, for lack of {lacking}{where}.")
    if repeats := sum(basis.repeats * times for basis, times in bases.items()):
        warnings.append(f"{count(repeats, 'run')} not counted, for repeating the seed of another.")
    if any(basis.populations for basis in bases):
        warnings.append(
            "A population counts as one seed, by its winner, and took the steps of all its members."
        )
    if len({basis.env_kwargs for basis in scored}) > 1:
        warnings.append("Runs differ in env_kwargs, so they may not face the same task.")
    return warnings


def _leads_clearly(order: list[Standing]) -> bool:
    """Against every row, shown or not: a low one with a wide interval may be tied too."""
    top = order[0].sample
    if top is None or len(order) < 2 or order[1].sample is None:
        return False
    return not any(too_close_to_call(each.sample, top) for each in order[1:] if each.sample)


def _row(index: Index, rank: int, order: list[Standing], by_run: bool) -> Row:
    standing, top = order[rank - 1], order[0]
    sample, run = standing.sample, standing.runs[0]
    low, high = (sample and mean_interval(sample)) or (None, None)
    return Row(
        rank=rank if sample else None,
        env=run.env,
        label=run.name if by_run else index.groups.label(standing.group),
        group=run.group,
        algorithm=run.algorithm,
        model=run.model,
        metric=" and ".join(sorted(standing.basis.metrics)) or None,
        score=sample.mean if sample else None,
        std=None if not sample or sample.variance is None else math.sqrt(sample.variance),
        low=low,
        high=high,
        n=sample.n if sample else 0,
        failed=standing.failed,
        steps=standing.basis.least_steps,
        tied_with_best=bool(sample and top.sample and too_close_to_call(sample, top.sample)),
        runs=[each.id for each in standing.runs],
        name=run.name if by_run or not run.search else run.name.rpartition(", member ")[0] or run.name,
        training=sum(each.state in ACTIVE_STATES for each in standing.runs),
        cancelled=sum(each.state == "cancelled" and each.id in standing.scores for each in standing.runs),
        has_weights=any(each.best for each in standing.runs),
        clear_lead=rank == 1 and _leads_clearly(order),
        oracle_return=standing.oracle,
        pct_oracle=pct_oracle(sample.mean if sample else None, standing.oracle),
        oracle_note=None if standing.oracle is None else ORACLE_NOTES.get(run.env or ""),
    )


def leaderboard(
    index: Index,
    scoring: Scoring,
    by: Ranked = "config",
    limit: int | None = None,
    env: str | None = None,
    algorithm: str | None = None,
    model: str | None = None,
    fresh: bool = False,
    sweep: str | None = None,
) -> Leaderboard:
    """A limit keeps the top ranks of every environment, rather than all the rows of the first.

    Runs that confirm a result on fresh seeds have a board of their own, which `fresh` asks for.
    """
    warnings: list[str] = []
    entries: list[tuple[int, int, list[Standing]]] = []
    total = left_out = 0
    with index.lock:
        envs = [each for each in index.groups.by_env if env is None or (each or "") == env]
        for place, name in enumerate(sorted(envs, key=lambda each: each or "")):
            board = ranking(index, name, Selection(scoring, by == "run", fresh, algorithm, model, sweep))
            prefix = f"{name or 'Unknown environment'}: " if len(envs) > 1 else ""
            warnings += [prefix + warning for warning in warnings_for(board.bases, scoring)]
            left_out += _left_out(board.bases)
            order = board.order
            total += len(order)
            entries += [(rank, place, order) for rank, _ in enumerate(order[:limit], 1)]
        shown = sorted(sorted(entries)[:limit], key=lambda entry: (entry[1], entry[0]))
        rows = [_row(index, rank, order, by == "run") for rank, _, order in shown]
    if rows and scoring.score == "max":
        warnings.append("The max score rewards noise: one lucky evaluation can put a run on top.")
    return Leaderboard(rows, warnings, total, left_out)


def rows_of(index: Index, scoring: Scoring, by: Ranked, env: str | None, groups: Iterable[str]) -> list[Row]:
    """The highest row of each of these groups, wherever on the environment's board it is."""
    wanted, rows = set(groups), []
    with index.lock:
        if wanted and env in index.groups.by_env:
            order = ranking(index, env, Selection(scoring, by == "run", False, None, None, None)).order
            for rank, standing in enumerate(order, 1):
                if standing.group.id in wanted:
                    wanted.remove(standing.group.id)
                    rows.append(_row(index, rank, order, by == "run"))
    return rows
