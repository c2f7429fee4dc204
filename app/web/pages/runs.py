"""The list of runs, a run's page, and the form that submits one."""

import dataclasses
from contextlib import suppress
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.runs import Run
from rlboard.app.analytics.scores import recent_mean
from rlboard.app.services.catalogue import algorithms, environments
from rlboard.app.services.downloads import OWN_SOURCES
from rlboard.app.services.folders import watched_folders
from rlboard.app.web.context import AnyTime, Scanned
from rlboard.app.web.parameters import FilterQuery, Offset, Smoothing, Text
from rlboard.app.web.rendering import render
from rlboard.errors import NotFound
from rlboard.rundir.disk import bytes_under
from rlboard.rundir.status import State
from rlboard.spec.changes import changeable
from rlboard.spec.env_names import SHOW_PIXELS
from rlboard.spec.metrics import METRICS, ORACLE_NOTES, PHASE_SECONDS, PHASES, family
from rlboard.spec.models import MODELS
from rlboard.spec.resolve import DEFAULT_STEPS
from rlboard.spec.resources import Resources
from rlboard.spec.run import Evaluation
from rlboard.spec.sweep import Method

router = APIRouter()

_PAGE = 50
_CHARTS = 24
_MARKS = 30
_LOG_BYTES = 50_000
_SINGLE_VALUES = ("test_return", "test_oracle_return", "test_pct_oracle", "seen_return", "generalisation_gap")
_PLACES = {key: place for place, key in enumerate(METRICS)}


def _seconds_by_phase(index: Index, run: Run) -> dict[str, float]:
    if run.source != "rlboard":
        return {}
    curves = index.series([(run.id, PHASE_SECONDS + phase) for phase in PHASES])
    latest = {phase: recent_mean(curve, 1) for phase, curve in zip(PHASES, curves, strict=True)}
    return {phase: seconds for phase, seconds in latest.items() if seconds is not None}


def _marks(run: Run) -> list[dict[str, object]]:
    """One for each step at which something was done. A run that was stopped in the queue is at its last."""
    labels: dict[int, list[str]] = {}
    for event in run.events:
        stopped = event.kind in ("pause", "cancel") and run.state != "running"
        if step := event.step if event.step is not None or not stopped else run.step:
            labels.setdefault(step, []).append(event.label)
    for stage in run.schedule:
        if stage["step"] <= run.step:
            labels.setdefault(stage["step"], []).append("schedule")
    marks = [{"step": step, "label": ", ".join(dict.fromkeys(each))} for step, each in labels.items()]
    return marks[-_MARKS:]


@router.get("/runs")
def run_list(
    request: Request, context: Scanned, wanted: FilterQuery, sort: str = "-created_at", offset: Offset = 0
) -> HTMLResponse:
    runs = context.runs.find(wanted, sort)
    return render(
        request,
        "runs.html",
        runs=runs[offset : offset + _PAGE],
        total=len(runs),
        offset=offset,
        page_size=_PAGE,
        sort=sort,
        filters=dataclasses.asdict(wanted),
        states=get_args(State),
    )


@router.get("/runs/{run_id}")
def run_page(
    request: Request, run_id: str, context: Scanned, key: Text = None, smoothing: Smoothing = 0.0
) -> HTMLResponse:
    run = context.runs.get(run_id)
    checkpoints = []
    # A damaged index is among the run's warnings, and is no reason to withhold the page.
    with suppress(NotFound):
        checkpoints = context.downloads.checkpoints(run_id)
    phases = _seconds_by_phase(context.workspace.index, run)
    hidden = {*_SINGLE_VALUES, *run.aliases.values(), *(PHASE_SECONDS + phase for phase in phases)}
    keys = sorted(set(run.keys) - hidden, key=lambda each: (_PLACES.get(family(each), len(_PLACES)), each))
    matching = [each for each in keys if (key or "").casefold() in each.casefold()]
    return render(
        request,
        "run.html",
        run=run,
        foreign=run.source not in OWN_SOURCES,
        chosen_keys=context.workspace.index.keys_for(run_id),
        own=context.runs.is_own(run_id),
        keys=matching[:_CHARTS],
        key=key,
        smoothing=smoothing,
        key_count=len(keys),
        explanations={each: METRICS.get(family(each)) for each in matching},
        oracle_note=run.oracle_return and ORACLE_NOTES.get(run.env or ""),
        phases=phases,
        phase_meanings=PHASES,
        checkpoints=checkpoints,
        marks=_marks(run),
        changeable=[]
        if run.search
        else changeable(run.params.keys() - {name for each in run.schedule for name in each["params"]}),
        size=bytes_under(context.workspace.index.folder(run_id)) if run.source in OWN_SOURCES else None,
        log=context.downloads.log(run_id, _LOG_BYTES),
    )


@router.get("/folders")
def folders_page(request: Request, context: Scanned) -> HTMLResponse:
    return render(
        request,
        "folders.html",
        folders=watched_folders(context.workspace),
        usage=context.workspace.storage.usage(),
    )


@router.get("/submit")
def submit_form(request: Request, context: AnyTime, method: Method | None = None) -> HTMLResponse:
    return render(
        request,
        "submit.html",
        algorithms=algorithms(),
        presets={each.name: dataclasses.asdict(each)["model_presets"] for each in algorithms()},
        models=MODELS,
        pixel_envs=SHOW_PIXELS,
        method=method,
        envs=sorted(environments(context.workspace.probe), key=lambda env: not env.presets),
        evaluation=Evaluation.model_json_schema()["properties"],
        resources=Resources.model_json_schema()["properties"],
        default_steps=DEFAULT_STEPS,
    )
