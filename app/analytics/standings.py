"""A group's result: one score for each seed, and an account of the seeds that have none."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from rlboard.app.analytics.entry import SCORED_KEYS
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.intervals import Sample
from rlboard.app.analytics.runs import Group, Run
from rlboard.app.analytics.scores import DEFAULT_WINDOW, Score, Summary, summarise_run

_RUNS_PER_READ = 200

Member = tuple[Run, Summary]


class Scoring(NamedTuple):
    score: Score = "final"
    budget: int | None = None
    window: int = DEFAULT_WINDOW


@dataclass(frozen=True, slots=True)
class Standing:
    group: Group
    runs: list[Run]
    """All that it stands for, scored or not."""
    scores: dict[str, float]
    """By run id, for those that count."""
    sample: Sample | None
    metrics: frozenset[str]
    least_steps: int | None
    most_steps: int | None
    failed: int
    left_out: int
    """Runs with returns that give no score here: they are short of the budget, or have no test."""
    repeats: int
    env_kwargs: bytes
    order: tuple[float, int, str]
    """Sorts the best first."""


def has_failed(member: Member) -> bool:
    return member[0].state == "failed" or member[1].diverged


def one_per_seed(members: Iterable[Member]) -> list[Member]:
    """The same seed twice is one piece of evidence. The run that did not fail, then the longest, stands."""
    chosen: dict[object, Member] = {}
    for member in sorted(members, key=lambda m: (not has_failed(m), m[1].steps or 0, m[0].created_at or "")):
        run = member[0]
        chosen[(run.id,) if run.seed is None else run.seed] = member
    return list(chosen.values())


def _stand(group: Group, members: list[Member], score: Score, score_failed: bool) -> Standing:
    seeds = sorted(one_per_seed(members), key=lambda member: member[0].id)
    candidates = [member for member in seeds if score_failed or not has_failed(member)]
    scores = {run.id: value for run, summary in candidates if (value := summary.scores[score]) is not None}
    counted = [(run, summary) for run, summary in candidates if run.id in scores]
    steps = [run.step if summary.steps is None else summary.steps for run, summary in counted]
    sample = Sample.of(list(scores.values())) if scores else None
    return Standing(
        group=group,
        runs=sorted((run for run, _ in members), key=lambda run: (len(str(run.seed)), str(run.seed), run.id)),
        scores=scores,
        sample=sample,
        metrics=frozenset(
            "test_return" if score == "test" else summary.metric or "" for _, summary in counted
        ),
        least_steps=min(steps, default=None),
        most_steps=max(steps, default=None),
        failed=sum(map(has_failed, seeds)),
        left_out=sum(run.id not in scores and summary.metric is not None for run, summary in candidates),
        repeats=len(members) - len(seeds),
        env_kwargs=msgspec.json.encode(members[0][0].env_kwargs, order="sorted"),
        order=(-sample.mean if sample else math.inf, -len(scores), seeds[0][0].id),
    )


def _members(index: Index, groups: list[Group], scoring: Scoring) -> list[list[Member]]:
    """The index keeps summaries for the whole run and the usual window. Others need the points."""
    members = [list(group.members.values()) for group in groups]
    if scoring.budget is None and scoring.window == DEFAULT_WINDOW:
        return members
    runs = [run for each in members for run, _ in each]
    summaries = {}
    for start in range(0, len(runs), _RUNS_PER_READ):
        batch = runs[start : start + _RUNS_PER_READ]
        wanted = [(run.id, key) for run in batch for key in SCORED_KEYS if key in run.keys]
        found = dict(zip(wanted, index.series(wanted), strict=True))
        for run in batch:
            series = {key: found[run.id, key] for key in SCORED_KEYS if (run.id, key) in found}
            summaries[run.id] = summarise_run(series, scoring.budget, scoring.window)
    return [[(run, summaries[run.id]) for run, _ in each] for each in members]


def standings(
    index: Index, groups: Iterable[Group], scoring: Scoring, by_run: bool = False
) -> list[Standing]:
    """One for each group, or for each run. Only groups that have changed are worked out again."""
    # Text, whose hash is kept, since this is looked up once for each of thousands of groups.
    key = repr((scoring, by_run))
    found: list[Standing] = []
    stale = []
    with index.lock:
        for group in groups:
            if known := group.memo.get(key):
                found += known
            else:
                stale.append(group)
        for group, members in zip(stale, _members(index, stale, scoring), strict=True):
            parts = [[member] for member in members] if by_run else [members]
            found += group.remember(key, [_stand(group, part, scoring.score, by_run) for part in parts])
    return found
