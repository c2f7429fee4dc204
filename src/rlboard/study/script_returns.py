"""Choosing the return that a study with scripts is judged on. Only their runs can show which they log."""

import dataclasses
from collections.abc import Sequence

from rlboard.experiments.protocol import RunProgress, Templates
from rlboard.scores import RETURNS
from rlboard.study.record import Contest, StudyRecord


def settle_return(record: StudyRecord, contest: Contest, progress: list[RunProgress]) -> None:
    """At the first look, fix the metric as the first return that every run has, and score the runs on it.

    The choice depends on which returns were logged, and not on their values.
    """
    batch = [position for variant in contest.variants for position in record.next_batch(contest, variant)]
    logged = [progress[position].by_return for position in batch if progress[position].by_return]
    shared = (metric for metric in RETURNS if logged and all(metric in one for one in logged))
    metric = next(shared, "train_return")
    contest.scoring = dataclasses.replace(contest.scoring, rank_by=metric)
    for position in batch:
        run = progress[position]
        score, diverged = run.by_return.get(metric, (None, run.diverged))
        progress[position] = dataclasses.replace(run, score=score, diverged=diverged)


def scripts_without_the_metric(
    record: StudyRecord, contest: Contest, progress: Sequence[RunProgress], templates: Templates
) -> list[str]:
    """The scripts whose first runs finished, all with no score. That says nothing of how good they are."""
    names = []
    for variant in contest.variants:
        runs = [progress[position] for position in record.next_batch(contest, variant)]
        finished = [run for run in runs if run.state == "finished"]
        is_unscored = finished and all(run.score is None and not run.diverged for run in finished)
        template = templates.configs.get(variant.template)
        if is_unscored and not variant.scores and template and template.script:
            names.append(variant.name)
    return names
