"""A study as the API shows it: its stored record, together with the states and scores of its runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from rlboard.app.analytics.ranking.rescoring import summaries_of
from rlboard.app.analytics.ranking.studies import members_by_weights
from rlboard.app.analytics.run_times import seconds_per_step, workers_seen
from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.experiments import experiment_state, pause_warnings
from rlboard.queries import Goal, Score
from rlboard.rundir.status import ACTIVE_STATES, State
from rlboard.study.decision import Look
from rlboard.study.record import Contest, StudyRecord, Variant
from rlboard.study.verdicts import StudyVerdict, verdict_of
from rlboard.wording import count


@dataclass(frozen=True)
class StudySeed:
    """One seed of one variant."""

    seed: int | None
    """None for a baseline."""
    run: str
    state: State | Literal["deleted"]
    step: int
    score: float | None
    """As it was judged, or before that once the run has finished. A judged seed with none has failed."""
    judged: bool
    error: str | None


@dataclass(frozen=True)
class StudyVariant:
    """One variant on one environment."""

    name: str
    baseline: bool
    group: str | None
    """The group of its runs."""
    confirms: str | None
    """For a board's row that is trained again, the row's group."""
    steps: int
    status: Literal["live", "dropped", "winner"]
    dropped_at: int | None
    """The number of the look."""
    dropped_because: str | None
    mean: float | None
    low: float | None
    high: float | None
    """These three are as of its last look."""
    seeds: list[StudySeed]


@dataclass(frozen=True)
class StudyLook(Look):
    """One judging of the variants that were live until then."""

    at: str | None
    """When the last of its runs ended."""


@dataclass(frozen=True)
class StudyResult:
    """A study on one environment."""

    env: str
    task: str | None
    score: Score
    metric: str
    goal: Goal
    margin: float | None
    """A difference too small to matter, in the score's units."""
    level: float | None
    """The two-sided level of every test and interval, once there has been a look."""
    variants: list[StudyVariant]
    looks: list[StudyLook]
    missed_failure_rate: float | None
    """The highest rate of failure that the remaining variants' seeds could all have escaped."""
    seeds_to_settle: int | None
    """If it is `undecided`: the fresh seeds of each variant that would probably settle it."""
    best_run: str | None
    """Once it has ended: the run with the best weights of the winner, or of the variants that remain."""
    weights_url: str | None
    """Where to download those weights. None while it trains, and if a baseline won."""
    warnings: list[str]
    """Failed seeds, seeds that were trained again, and ways in which the variants differ."""


@dataclass(frozen=True)
class TimeLeft:
    """Seconds until a study ends, if its next look settles it and if no look does."""

    least: int
    most: int


@dataclass(frozen=True)
class StudySummary:
    """A study as a list shows it."""

    id: str
    name: str
    project: str | None
    state: State
    hindrance: str | None
    """Why its next runs are not being queued."""
    manual: bool
    waiting: bool
    """Whether it has ended a look, and takes the next only when it is told to."""
    envs: list[str]
    variants: list[str]
    schedule: list[int]
    """The seeds that each live variant has at each look."""
    step: int
    steps: int
    """`step` and `steps` are sums over its runs so far."""
    runs: list[str]
    verdicts: dict[str, StudyVerdict]
    """By environment."""
    sweep: str | None
    """The sweep whose result it tests."""
    created_at: str


@dataclass(frozen=True)
class Study(StudySummary):
    """Variants that train on batches of seeds until it is known which is best."""

    results: dict[str, StudyResult]
    """By environment."""
    seconds_left: TimeLeft | None
    """None unless it is under way, and finished runs tell how fast it trains."""
    spec: dict[str, Any]


def _runs_of(snapshot: Snapshot, record: StudyRecord, positions: list[int]) -> list[Run]:
    """The runs at these positions that have not been deleted."""
    return [run for position in positions if (run := snapshot.runs.get(record.runs[position]))]


def _state(record: StudyRecord, runs: list[Run]) -> State:
    """A study that has taken its last look has ended, whatever becomes of its runs."""
    if record.is_open or record.cut_short:
        return experiment_state(record, runs)
    return "finished" if any(contest.live for contest in record.contests) else "failed"


def _project(record: StudyRecord, runs: list[Run]) -> str | None:
    if runs:
        return runs[0].project
    return record.project if record.moved_to is None else record.moved_to or None


def summarise_study(snapshot: Snapshot, record: StudyRecord) -> StudySummary:
    runs = [snapshot.runs[run_id] for run_id in record.runs if run_id in snapshot.runs]
    return StudySummary(
        id=record.id,
        name=record.name,
        project=_project(record, runs),
        state=_state(record, runs),
        hindrance=record.hindrance,
        manual=record.looks_allowed is not None,
        waiting=not record.is_open and any(map(record.is_waiting, record.contests)),
        envs=[contest.env for contest in record.contests],
        variants=[variant.name for variant in record.contests[0].variants],
        schedule=record.schedule,
        step=sum(run.step for run in runs),
        steps=sum(max(run.step, run.steps or 0) if run.state in ACTIVE_STATES else run.step for run in runs),
        runs=record.runs,
        verdicts={contest.env: verdict_of(record, contest) for contest in record.contests},
        sweep=record.sweep,
        created_at=record.created_at,
    )


def _score_so_far(snapshot: Snapshot, contest: Contest, run: Run | None) -> float | None:
    if run is None or run.state != "finished":
        return None
    [summary] = summaries_of(snapshot, [snapshot.member(run)], contest.scoring)
    return None if summary.diverged else summary.scores[contest.scoring.score_name]


def _seeds(
    snapshot: Snapshot, record: StudyRecord, contest: Contest, variant: Variant
) -> Iterator[StudySeed]:
    for nth, position in enumerate(variant.positions):
        run, is_judged = snapshot.runs.get(record.runs[position]), nth < len(variant.scores)
        yield StudySeed(
            seed=None if variant.baseline else contest.seeds[nth],
            run=record.runs[position],
            state=run.state if run else "deleted",
            step=run.step if run else 0,
            score=variant.scores[nth] if is_judged else _score_so_far(snapshot, contest, run),
            judged=is_judged,
            error=run.error if run else None,
        )


def _variant(snapshot: Snapshot, record: StudyRecord, contest: Contest, variant: Variant) -> StudyVariant:
    decision, name = contest.decision, variant.name
    looks, drops = (decision.looks, decision.dropped) if decision else ([], [])
    standing = next((one for look in reversed(looks) for one in look.variants if one.name == name), None)
    drop = next((drop for drop in drops if drop.name == name), None)
    status: Literal["live", "dropped", "winner"] = "dropped" if drop else "live"
    runs = _runs_of(snapshot, record, variant.positions)
    return StudyVariant(
        name=name,
        baseline=variant.baseline,
        group=next((run.group for run in runs if not run.changes), None),
        confirms=variant.confirms,
        steps=variant.steps,
        status="winner" if decision and decision.winner == name else status,
        dropped_at=drop.look if drop else None,
        dropped_because=drop.text if drop else None,
        mean=standing.mean if standing else None,
        low=standing.low if standing else None,
        high=standing.high if standing else None,
        seeds=list(_seeds(snapshot, record, contest, variant)),
    )


def _look(snapshot: Snapshot, record: StudyRecord, contest: Contest, look: Look) -> StudyLook:
    judged = [position for variant in contest.variants for position in variant.positions[: look.seeds]]
    ends = [
        run.finished_at for run in _runs_of(snapshot, record, judged) if run.finished_at and not run.changes
    ]
    return StudyLook(**vars(look), at=max(ends, default=None))


def _has_gone_on(seed: StudySeed, run: Run | None) -> bool:
    """Whether a judged seed's run is no longer as its look saw it."""
    if run is None or run.changes:
        return True
    was_resumed = any(event.kind == "resume" and event.cause for event in run.events)
    return seed.score is None and was_resumed and run.state != "failed"


def _warnings(contest: Contest, variants: list[StudyVariant], snapshot: Snapshot) -> Iterator[str]:
    yield from contest.decision.cautions if contest.decision else ()
    yield from contest.notes
    for variant in variants:
        if error := next((seed.error for seed in variant.seeds if seed.state == "failed"), None):
            yield f"A run of {variant.name} failed: {error}"
        judged = (seed for seed in variant.seeds if seed.judged)
        if altered := sum(_has_gone_on(seed, snapshot.runs.get(seed.run)) for seed in judged):
            yield (
                f"Since being judged, {count(altered, 'run')} of {variant.name} got deleted, extended or "
                "resumed. The looks keep the scores that they saw."
            )


def _result(snapshot: Snapshot, record: StudyRecord, contest: Contest) -> StudyResult:
    decision, scoring = contest.decision, contest.scoring
    variants = [_variant(snapshot, record, contest, variant) for variant in contest.variants]
    groups = [variant.group for variant in variants if variant.group]
    tasks = snapshot.envs[contest.env].tasks(scoring.played_on) if groups else []
    is_at_rest = contest.has_ended or record.is_waiting(contest) or record.cancelled
    best = members_by_weights(snapshot, record, contest)[:1] if is_at_rest else []
    runs = [run for one in contest.variants for run in _runs_of(snapshot, record, one.positions)]
    return StudyResult(
        env=contest.env,
        task=next((one.task.id for one in tasks if groups[0] in one.all_ids), None),
        score=scoring.score_name,
        metric=scoring.rank_by or "eval_return or train_return",
        goal=scoring.direction,
        margin=contest.margin,
        level=decision.level if decision else None,
        variants=variants,
        looks=[_look(snapshot, record, contest, look) for look in (decision.looks if decision else ())],
        missed_failure_rate=decision.missed_failure_rate if decision else None,
        seeds_to_settle=decision.seeds_to_settle if decision else None,
        best_run=best[0].run.id if best else None,
        weights_url=f"/api/v1/best?study={record.id}&env={quote(contest.env, safe='')}" if best else None,
        warnings=[*pause_warnings(record, runs), *_warnings(contest, variants, snapshot)],
    )


def _time_left(snapshot: Snapshot, record: StudyRecord) -> TimeLeft | None:
    """A variant with no finished run is taken to train as fast as the other runs of its environment."""
    least = most = 0.0
    for contest in record.contests:
        if contest.has_ended or record.is_waiting(contest):
            continue
        usual = None
        for variant in (one for one in contest.live if not one.baseline):
            runs = _runs_of(snapshot, record, variant.positions)
            if (pace := seconds_per_step(runs)) is None:
                usual = usual or seconds_per_step(
                    run for run in snapshot.runs.values() if run.env == contest.env
                )
                if (pace := usual) is None:
                    return None
            active = (
                run for run in _runs_of(snapshot, record, variant.pending) if run.state in ACTIVE_STATES
            )
            this_batch = pace * sum(max(0, variant.steps - run.step) for run in active)
            later = 0 if record.looks_allowed else record.max_seeds - len(variant.positions)
            least, most = least + this_batch, most + this_batch + pace * later * variant.steps
    workers = workers_seen(snapshot)
    return TimeLeft(math.ceil(least / workers), math.ceil(most / workers))


def describe_study(snapshot: Snapshot, record: StudyRecord) -> Study:
    summary = summarise_study(snapshot, record)
    return Study(
        **vars(summary),
        results={contest.env: _result(snapshot, record, contest) for contest in record.contests},
        seconds_left=_time_left(snapshot, record) if summary.state in ACTIVE_STATES else None,
        spec=record.spec,
    )
