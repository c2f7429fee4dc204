"""Reading the evaluations in a run's folder: the scores of its best weights on other tasks."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec

from rlboard.app.readers.description import NamedScore
from rlboard.app.readers.files import try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.protocol import LogSource, Survey
from rlboard.rundir.atomic import read_json, read_json_or_none
from rlboard.rundir.checkpoints import CheckpointIndex
from rlboard.rundir.evaluations import PLAN, Plan, evaluation_folders, is_evaluation, read_plan
from rlboard.rundir.layout import CHECKPOINT_INDEX, METRICS, STATUS
from rlboard.rundir.status import Status, current_status


def with_evaluations(survey: Survey, listing: Listing) -> Survey:
    """Add a run's evaluations to its survey. The scores of its present best weights are metrics too."""
    named = sorted(filter(is_evaluation, listing.folders))
    folders = tuple(folder for folder in named if (listing.path / folder / PLAN).exists())
    if not folders:
        return survey
    listing.findings.consulted.add(CHECKPOINT_INDEX)
    index = read_json_or_none(listing.path / CHECKPOINT_INDEX, CheckpointIndex)
    best = index.find("best") if index else None
    sources = list(survey.sources)
    for folder in folders:
        plan = read_json_or_none(listing.path / folder / PLAN, Plan)
        if plan and plan.sha256 == (best.sha256 if best else ""):
            sources.append(LogSource("jsonl", (f"{folder}/{METRICS}",)))
    files = tuple(f"{folder}/{name}" for folder in folders for name in (PLAN, STATUS))
    return msgspec.structs.replace(
        survey, sources=sources, described_by=survey.described_by + files, owns=survey.owns + folders
    )


def _read(folder: Path, _: object) -> NamedScore | None:
    if (plan := read_plan(folder)) is None:
        return None
    status = current_status(folder) or Status("queued")
    row = read_json(folder / METRICS, dict[str, float | None]) if status.state == "finished" else None
    prefix = f"{plan.name}/"
    return NamedScore(
        name=plan.name,
        state=status.state,
        scores={
            key: value for key, value in (row or {}).items() if key.startswith(prefix) and value is not None
        },
        task=plan.yardstick,
        step=plan.step,
        sha256=plan.sha256,
        created_at=plan.created_at,
        folder=folder.name,
        error=status.error,
        traceback=status.traceback,
        warnings=status.warnings,
    )


def read_evaluations(run_folder: Path, warnings: list[str]) -> list[NamedScore]:
    """All of a run's evaluations, of whichever weights, the oldest first. A damaged one becomes a warning."""
    found: Iterable[NamedScore | None] = (
        try_read(run_folder, folder.name, partial(_read, folder), warnings)
        for folder in evaluation_folders(run_folder)
    )
    return sorted(filter(None, found), key=lambda score: score.created_at)
