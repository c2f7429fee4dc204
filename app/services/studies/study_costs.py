"""What a study may cost, and how long it may still take, going by the runs that there are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Any

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.run_times import seconds_per_step, workers_seen
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.studies.study_lineups import ResolvedStudy
from rlboard.queries import Scoring
from rlboard.spec.run import RunConfig
from rlboard.spec.study import SeedPlan
from rlboard.study.comparability import cautions, settled_scoring
from rlboard.study.cost import Cost, estimate_cost
from rlboard.study.planning import Lineup
from rlboard.wording import count

_STANDARD_SCORES = [NormalDist().inv_cdf((place + 0.5) / 200) for place in range(200)]


@dataclass(frozen=True)
class Estimate:
    """An amount if the first look settles everything, as it will probably be, and if nothing is dropped."""

    least: int
    likely: int
    most: int


@dataclass(frozen=True)
class StudyCost:
    """What a study would cost. Nothing has been queued."""

    runs: Estimate
    steps: Estimate
    seconds: Estimate | None
    """With the workers to itself. None unless finished runs tell how fast each variant trains."""
    text: str
    warnings: list[str]
    name: str
    envs: list[str]
    variants: list[str]


def duration(seconds: float) -> str:
    """Write a time roughly, in one unit."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(max(1, round(seconds)), "second")


def _earlier_scores(snapshot: Snapshot, config: RunConfig, scoring: Scoring) -> list[float]:
    """The scores of the row that a variant trains again. A new variant has none."""
    if config.confirms is None or config.confirms not in snapshot.groups:
        return []
    group = snapshot.groups[config.confirms]
    [row] = Board(snapshot, snapshot.envs[config.env].task_of[group.id], [group], scoring).all_rows
    return [] if row.provisional else list(row.scores.values())


def _runs_of(snapshot: Snapshot, lineup: Lineup, seeds: SeedPlan) -> tuple[Cost, bool]:
    """The runs on one environment, and whether the likely number goes by the variants' own earlier seeds."""
    scoring = settled_scoring(lineup.scoring, lineup.configs)
    trained = {name: config for name, config in lineup.configs.items() if not config.baseline}
    baselines = [name for name in lineup.configs if name not in trained]
    if len(lineup.configs) == 1:
        return Cost(seeds.min or seeds.batch, seeds.min or seeds.batch, seeds.max, ""), True
    design: dict[str, Any] = {"batch": seeds.batch, "max_seeds": seeds.max, "min_seeds": seeds.min}
    earlier = {name: _earlier_scores(snapshot, config, scoring) for name, config in trained.items()}
    unknown = dict.fromkeys(baselines) or None
    cost = estimate_cost(earlier, margin=lineup.margin, goal=scoring.direction, baselines=unknown, **design)
    if cost.likely is not None:
        return cost, True
    supposed = {
        name: [score + (not place) for score in _STANDARD_SCORES] for place, name in enumerate(trained)
    }
    return estimate_cost(supposed, baselines=dict.fromkeys(baselines, 0.0) or None, **design), False


def _seconds_of(snapshot: Snapshot, config: RunConfig) -> float | None:
    """How long one run would take, going by its own row, or else by its algorithm and model."""
    kind = config.env, config.algorithm, config.model
    alike = [run for run in snapshot.runs.values() if (run.env, run.algorithm, run.model) == kind]
    pace = seconds_per_step(run for run in alike if run.group == config.confirms) or seconds_per_step(alike)
    return pace and pace * config.steps


def _total(lineups: Sequence[Lineup], costs: Sequence[Cost], per_run: Sequence[float]) -> Estimate:
    """Add up an amount over the environments, from its mean for a trained run on each."""
    totals = [0.0, 0.0, 0.0]
    for lineup, cost, amount in zip(lineups, costs, per_run, strict=True):
        baselines = sum(config.baseline for config in lineup.configs.values())
        for place, runs in enumerate((cost.least, cost.likely or cost.most, cost.most)):
            totals[place] += (runs - baselines) * amount
    return Estimate(*map(math.ceil, totals))


def _text(runs: Estimate, seconds: Estimate | None, is_informed: bool) -> str:
    if runs.least == runs.most:
        return f"It takes {count(runs.most, 'run')}" + (
            f", or about {duration(seconds.most)}." if seconds else "."
        )
    text = f"It takes {runs.least:,} to {runs.most:,} runs"
    if seconds:
        text += f" ({duration(seconds.least)} to {duration(seconds.most)})"
    likely = f"about {runs.likely:,}" + (f" ({duration(seconds.likely)})" if seconds else "")
    if is_informed:
        return f"{text}, and probably {likely}."
    return f"{text}, and {likely} if one variant leads by a standard deviation of its seeds."


def cost_of(snapshot: Snapshot, study: ResolvedStudy) -> StudyCost:
    lineups, seeds = study.lineups, study.spec.seeds
    costs, informed = zip(*(_runs_of(snapshot, lineup, seeds) for lineup in lineups), strict=True)
    trained = [[config for config in lineup.configs.values() if not config.baseline] for lineup in lineups]
    runs = Estimate(*(sum(getattr(cost, name) for cost in costs) for name in ("least", "likely", "most")))
    steps = _total(lineups, costs, [fmean(config.steps for config in configs) for configs in trained])
    times = [[_seconds_of(snapshot, config) or math.nan for config in configs] for configs in trained]
    seconds, workers = None, workers_seen(snapshot)
    if not any(math.isnan(time) for of_env in times for time in of_env):
        seconds = _total(lineups, costs, [fmean(of_env) / workers for of_env in times])
    warnings = []
    for lineup in lineups:
        warnings += [
            *lineup.notes,
            *cautions(lineup.configs, settled_scoring(lineup.scoring, lineup.configs)),
        ]
    envs, variants = [lineup.env for lineup in lineups], list(lineups[0].configs)
    text = _text(runs, seconds, all(informed))
    return StudyCost(runs, steps, seconds, text, list(dict.fromkeys(warnings)), study.name, envs, variants)
