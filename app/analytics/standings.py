"""A group's result: one score for each seed, and an account of the seeds that have none."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from rlboard.app.analytics.entry import SCORED_KEYS
from rlboard.app.analytics.index import Index
from rlboard.app.analytics.intervals import Sample
from rlboard.app.analytics.runs import Group, Run, standing_in_population
from rlboard.app.analytics.scores import DEFAULT_WINDOW, RANKED_METRICS, Score, Summary, summarise_run

_ORDER = attrgetter("order")
_RUNS_PER_READ = 200

Member = tuple[Run, Summary]


class Scoring(NamedTuple):
    score: Score = "final"
    budget: int | None = None
    window: int = DEFAULT_WINDOW

    def choices(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


class Basis(NamedTuple):
    """What a result rests on, and so how comparable it is with others."""

    metrics: frozenset[str]
    least_steps: int | None
    most_steps: int | None
    env_kwargs: bytes
    left_out: int
    """Runs with returns that give no score here: they are short of the budget, or have no test."""
    repeats: int
    populations: int


@dataclass(frozen=True, slots=True)
class Standing:
    group: Group
    runs: list[Run]
    """All that it stands for, scored or not."""
    scores: dict[str, float]
    """By run id, for those that count."""
    sample: Sample | None
    oracle: float | None
    """The oracle's mean return, if it is known for each of those."""
    failed: int
    basis: Basis
    order: tuple[float, int, str]
    """Sorts the best first, and those with no score last."""


def has_failed(member: Member) -> bool:
    run, summary = member
    # RLlib logs NaN until the first episode has ended.
    return run.state == "failed" or (summary.diverged and bool(summary.metric or run.state != "running"))


def _winners(members: Iterable[Member]) -> list[Member]:
    """Members of a population have copied one another, so together they are one piece of evidence."""
    chosen: dict[object, Member] = {}
    for member in members:
        run = member[0]
        rival = chosen.setdefault(unit := (run.sweep,) if run.search else run.id, member)[0]
        if rival is not run and standing_in_population(run) > standing_in_population(rival):
            chosen[unit] = member
    return list(chosen.values())


def _seed_of(run: Run) -> object:
    """A population goes by its first member's."""
    if run.search and isinstance(run.seed, int):
        return (run.seed - (run.member or 0)) % 2**32
    return (run.id,) if run.seed is None else run.seed


def one_per_seed(members: Iterable[Member]) -> list[Member]:
    """The same seed twice is one piece of evidence.

    Of the runs with any result, one that did not fail stands, and then the longest.
    """
    chosen: dict[object, Member] = {}
    for member in sorted(
        _winners(members),
        key=lambda m: (
            has_failed(m) or bool(m[1].metric),
            not has_failed(m),
            m[1].steps or 0,
            m[0].created_at or "",
        ),
    ):
        chosen[_seed_of(member[0])] = member
    return list(chosen.values())


def _scored_on(run: Run, score: Score) -> dict[str, Any]:
    held_out = run.evaluation.get("test_env_kwargs") if score == "test" else None
    return run.env_kwargs | held_out if isinstance(held_out, dict) else run.env_kwargs


def _stand(group: Group, members: list[Member], score: Score, score_failed: bool) -> Standing:
    seeds = sorted(one_per_seed(members), key=lambda member: member[0].id)
    candidates = [member for member in seeds if score_failed or not has_failed(member)]
    scores = {run.id: value for run, summary in candidates if (value := summary.scores[score]) is not None}
    counted = [(run, summary) for run, summary in candidates if run.id in scores]
    steps = [run.step if summary.steps is None else summary.steps for run, summary in counted]
    sample = Sample.of(list(scores.values())) if scores else None
    oracles = [summary.oracles[score] for _, summary in counted if score in summary.oracles]
    return Standing(
        group=group,
        runs=sorted((run for run, _ in members), key=lambda run: (len(str(run.seed)), str(run.seed), run.id)),
        scores=scores,
        sample=sample,
        oracle=sum(each / len(oracles) for each in oracles) if 0 < len(oracles) == len(counted) else None,
        failed=sum(map(has_failed, seeds)),
        basis=Basis(
            metrics=frozenset(
                "test_return" if score == "test" else summary.metric or "" for _, summary in counted
            ),
            least_steps=min(steps, default=None),
            most_steps=max(steps, default=None),
            env_kwargs=msgspec.json.encode(_scored_on(members[0][0], score), order="sorted"),
            left_out=sum(run.id not in scores and summary.metric is not None for run, summary in candidates),
            repeats=len(_winners(members)) - len(seeds),
            populations=0 if score_failed else sum(bool(run.search) for run, _ in seeds),
        ),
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
        wanted = [
            (run.id, key)
            for run in batch
            for key in SCORED_KEYS
            if key in run.keys and (key == run.metric or key not in RANKED_METRICS)
        ]
        found = dict(zip(wanted, index.series(wanted), strict=True))
        for run in batch:
            series = {key: found[run.id, key] for key in SCORED_KEYS if (run.id, key) in found}
            summaries[run.id] = summarise_run(series, scoring.budget, scoring.window)
    return [[(run, summaries[run.id] if run.metric else whole) for run, whole in each] for each in members]


def standings(
    index: Index, groups: Iterable[Group], scoring: Scoring, by_run: bool = False
) -> list[Standing]:
    """One for each group, or for each run. Only groups that have changed are worked out again."""
    key = (scoring, by_run)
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


class Selection(NamedTuple):
    """Which of an environment's groups are ranked, and how."""

    scoring: Scoring
    by_run: bool
    fresh: bool
    algorithm: str | None
    model: str | None
    sweep: str | None = None

    def includes(self, group: Group) -> bool:
        return (
            group.fresh == self.fresh
            and self.algorithm in (None, group.settings.get("algorithm"))
            and self.model in (None, group.settings.get("model"))
            and (self.sweep is None or any(run.sweep == self.sweep for run, _ in group.members.values()))
        )


class Ranking:
    """Standings kept in order as groups change, so that a request costs the same however many there are."""

    def __init__(self) -> None:
        self.order: list[Standing] = []
        """Those with a score or with failed seeds."""
        self.bases: Counter[Basis] = Counter()
        self._by_group: dict[str, list[Standing]] = {}

    def replace(self, group_ids: Iterable[str], new: Iterable[Standing]) -> None:
        for group_id in group_ids:
            for standing in self._by_group.pop(group_id, ()):
                self.bases[standing.basis] -= 1
                if standing.sample or standing.failed:
                    del self.order[bisect_left(self.order, standing.order, key=_ORDER)]
        for standing in new:
            self._by_group.setdefault(standing.group.id, []).append(standing)
            self.bases[standing.basis] += 1
            if standing.sample or standing.failed:
                insort(self.order, standing, key=_ORDER)
        self.bases = +self.bases


def ranking(index: Index, env: str | None, selection: Selection) -> Ranking:
    """Valid for as long as the caller holds the index's lock."""
    with index.lock:
        kept, changed = index.groups.follow(env, selection, Ranking)
        groups = index.groups.by_env[env]
        ids = list(changed)
        wanted = [groups[id_] for id_ in ids if id_ in groups and selection.includes(groups[id_])]
        kept.replace(ids, standings(index, wanted, selection.scoring, selection.by_run))
        changed.difference_update(ids)
        return kept
