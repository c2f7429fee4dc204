"""A study's next move: which seeds to queue, and the look that follows each whole batch.

A look sees only runs that finished or failed by themselves. One that a user cancels or deletes is trained
again on the same seed, so nobody can choose which seeds count.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from rlboard.experiments.protocol import Kind, Move, RunProgress, Templates, Watch
from rlboard.spec.measures import RETURN
from rlboard.spec.run import RunConfig
from rlboard.study.alone import measure_alone
from rlboard.study.decision import Decision
from rlboard.study.design import Design
from rlboard.study.record import Contest, StudyRecord, Variant
from rlboard.study.rule import decide
from rlboard.study.script_returns import scripts_without_the_metric, settle_return

_JUDGED_STATES = ("finished", "failed")

_Queue = Callable[[Contest, Variant, int], int]
"""Adds a run for a variant's nth seed, and returns its position."""


def watch(record: StudyRecord, position: int) -> Watch:
    """Only a run that awaits its look is scored. The record has the scores of the others."""
    for contest in record.contests:
        if position in contest.pending:
            is_open = contest.scoring.rank_by is None
            return Watch(contest.scoring, episodes=contest.has_baseline, each_return=is_open)
    return Watch()


def _run_name(contest: Contest, variant: Variant, nth: int) -> str:
    return (
        f"The baseline {variant.name}" if variant.baseline else f"Seed {contest.seeds[nth]} of {variant.name}"
    )


def _note_once(contest: Contest, note: str) -> None:
    if note not in contest.notes:
        contest.notes.append(note)


def _replace_abandoned(contest: Contest, progress: Sequence[RunProgress], queue: _Queue) -> None:
    for variant in contest.active_variants:
        for nth, position in enumerate(variant.pending, len(variant.scores)):
            if (state := progress[position].state) in ("cancelled", "deleted"):
                variant.positions[nth] = queue(contest, variant, nth)
                _note_once(
                    contest,
                    f"{_run_name(contest, variant, nth)} was {state} before its look, so it was queued again "
                    "from the start. To stop a study, pause or cancel the study itself.",
                )


def _episode_values(run: RunProgress, measure: str) -> list[float] | None:
    """None unless every test episode has a finite value."""
    episodes = run.episodes or ()
    values = [one.score if measure == RETURN else one.measures.get(measure, math.nan) for one in episodes]
    return values if values and all(map(math.isfinite, values)) else None


def _record_score(contest: Contest, variant: Variant, run: RunProgress) -> None:
    score, lacking = run.score, contest.scoring.rank_by
    if contest.has_baseline:
        values = None if score is None else _episode_values(run, contest.scoring.measure)
        variant.episodes.append(values)
        if values is None and score is not None:
            score, lacking = None, f"{contest.scoring.measure} in some of its test episodes"
    if score is None and run.state == "finished":
        cause = "diverged" if run.diverged else f"finished with no {lacking}"
        contest.notes.append(
            f"{_run_name(contest, variant, len(variant.scores))} {cause}, which is a failure."
        )
    variant.scores.append(score)


def _decide(record: StudyRecord, contest: Contest) -> Decision:
    settings: dict[str, Any] = {
        "batch": record.batch,
        "min_seeds": record.min_seeds,
        "max_seeds": record.max_seeds,
        "margin": contest.margin,
        "goal": contest.scoring.direction,
    }
    trained = [variant for variant in contest.variants if not variant.baseline]
    if len(contest.variants) == 1:
        return measure_alone(trained[0].name, trained[0].scores, Design.checked(**settings))
    if contest.has_baseline:
        settings["baselines"] = {one.name: one.episodes[0] for one in contest.variants if one.baseline}
        settings["episodes"] = {one.name: one.episodes for one in trained}
    decision = decide({one.name: one.scores for one in trained}, **settings)
    remaining = [one.name for one in contest.variants if one.name in decision.remaining]
    return dataclasses.replace(decision, remaining=remaining)


def _with_endless_episodes(
    record: StudyRecord, contest: Contest, progress: Sequence[RunProgress]
) -> list[str]:
    """The variants that the next look cannot score. Their policies may be the worst, or the best of all."""
    if (contest.scoring.rank_by or "").startswith("train_"):
        return []
    return [
        variant.name
        for variant in contest.variants
        if any(progress[position].cut_return is not None for position in record.next_batch(contest, variant))
    ]


def _why_no_verdict(
    record: StudyRecord, contest: Contest, progress: Sequence[RunProgress], templates: Templates
) -> str | None:
    if silent := scripts_without_the_metric(record, contest, progress, templates):
        return (
            f"There is no verdict, since the runs of {', '.join(silent)} finished with no "
            f"{contest.scoring.rank_by} to score; start another, with a rank_by that every variant logs."
        )
    if endless := _with_endless_episodes(record, contest, progress):
        return (
            f"There is no verdict, since episodes of {', '.join(endless)} did not end and so have no score; "
            "give the task a time limit with env_kwargs.max_episode_steps, and start another study."
        )
    return None


def _look(record: StudyRecord, contest: Contest, progress: list[RunProgress], templates: Templates) -> None:
    if contest.scoring.rank_by is None:
        settle_return(record, contest, progress)
    if text := _why_no_verdict(record, contest, progress, templates):
        so_far = contest.decision or _decide(record, contest)
        contest.decision = dataclasses.replace(so_far, outcome="undecided", text=text, wanted={})
        return
    for variant in contest.variants:
        for position in record.next_batch(contest, variant):
            _record_score(contest, variant, progress[position])
    contest.decision = _decide(record, contest)
    if contest.has_ended:
        for variant in contest.variants:
            variant.episodes = []


def with_next_look(record: StudyRecord, contest: Contest, scores: Mapping[int, float | None]) -> Contest:
    """A contest with no baseline, as it will be once its next batch is judged on these scores."""
    variants = [
        msgspec.structs.replace(
            one, scores=one.scores + [scores[place] for place in record.next_batch(contest, one)]
        )
        for one in contest.variants
    ]
    scored = msgspec.structs.replace(contest, variants=variants)
    return msgspec.structs.replace(scored, decision=_decide(record, scored))


def _is_look_due(record: StudyRecord, contest: Contest, progress: Sequence[RunProgress]) -> bool:
    batch = [position for variant in contest.variants for position in record.next_batch(contest, variant)]
    return record.is_batch_queued(contest) and all(progress[one].state in _JUDGED_STATES for one in batch)


def _queue_batch(record: StudyRecord, contest: Contest, queue: _Queue) -> None:
    """Queue seed by seed across the variants, so that their results arrive side by side."""
    for nth in range(record.seeds_due(contest)):
        for variant in contest.live:
            if nth == len(variant.positions) and not (variant.baseline and nth):
                variant.positions.append(queue(contest, variant, nth))


def advance(record: StudyRecord, progress: Sequence[RunProgress], templates: Templates) -> Move[StudyRecord]:
    """Take each look whose whole batch has ended, and queue the next batch of the variants that it leaves."""
    if record.cancelled:
        return Move(record)
    record, progress, added = copy.deepcopy(record), list(progress), list[RunConfig]()

    def queue(contest: Contest, variant: Variant, nth: int) -> int:
        added.append(templates.run(variant.template, seed=0 if variant.baseline else contest.seeds[nth]))
        return len(record.runs) + len(added) - 1

    record.is_open = False
    for contest in record.contests:
        while _is_look_due(record, contest, progress):
            _look(record, contest, progress, templates)
        if contest.has_ended:
            continue
        is_training = any(progress[position].state not in _JUDGED_STATES for position in contest.pending)
        added_before = len(added)
        _replace_abandoned(contest, progress, queue)
        _queue_batch(record, contest, queue)
        record.is_open |= is_training or len(added) > added_before
    return Move(record, add=added)


STUDY = Kind(StudyRecord, advance, watch)
