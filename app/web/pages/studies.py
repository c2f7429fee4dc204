"""The list of studies, and a study's page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.studies.study_views import StudyResult, StudyVariant, describe_study
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.charts import COLOURS, band_note, keys_to_draw, metric_choices, scale_for
from rlboard.app.web.parameters import AxesQuery, Offset, ProjectQuery, Text
from rlboard.app.web.rendering import render, setting
from rlboard.errors import NotFound
from rlboard.spec.study import MAX_STUDY_SEEDS
from rlboard.spec.validation import quote

router = APIRouter()

_PAGE_SIZE = 100
_MOST_DIFFERENCES = 40


class Differences(NamedTuple):
    """What tells the trained variants apart: for each, its value of the settings that are not all alike."""

    names: list[str]
    settings: Mapping[str, Mapping[str, Any]]
    left_out: int


def _runs(snapshot: Snapshot, variant: StudyVariant) -> list[Run]:
    return [snapshot.runs[seed.run] for seed in variant.seeds if seed.run in snapshot.runs]


def _best_first(result: StudyResult) -> list[StudyVariant]:
    """Those that remain come first, then those that were dropped last. Means decide among equals."""
    sign = 1 if result.goal == "max" else -1

    def place(variant: StudyVariant) -> tuple[bool, int, bool, float]:
        is_dropped, mean = variant.status == "dropped", variant.mean
        return is_dropped, -(variant.dropped_at or 0), mean is None, -sign * (mean or 0)

    return sorted(result.variants, key=place)


def _scale(variants: list[StudyVariant], scores: list[float]) -> tuple[float, float]:
    """The ends of the axis. The seeds get half of it at least, since early intervals are very wide."""
    low, high = scale_for([(variant.mean, variant.low, variant.high) for variant in variants], scores)
    if room := (max(scores, default=0) - min(scores, default=0)) / 2:
        return max(low, min(scores) - room), min(high, max(scores) + room)
    return low, high


def _differences(snapshot: Snapshot, variants: list[StudyVariant]) -> Differences:
    """A parameter that only some algorithms have is no difference, unless those disagree on it."""
    values = {
        variant.name: snapshot.groups[variant.group].first.settings
        for variant in variants
        if variant.group and not variant.baseline
    }
    is_one_kind = len({(own.get("algorithm"), own.get("model")) for own in values.values()}) == 1
    names = [
        name
        for name in dict.fromkeys(name for own in values.values() for name in own)
        if len({setting(own.get(name)) for own in values.values() if is_one_kind or name in own}) > 1
    ]
    return Differences(names[:_MOST_DIFFERENCES], values, max(0, len(names) - _MOST_DIFFERENCES))


@router.get("/studies")
def study_list(
    request: Request, context: ScannedContext, project: ProjectQuery = None, offset: Offset = 0
) -> HTMLResponse:
    studies = context.studies.all(project)
    page = studies[offset:][:_PAGE_SIZE]
    return render(
        request,
        "studies.html",
        studies=page,
        states=[study.state for study in studies],
        total=len(studies),
        offset=offset,
        page_size=_PAGE_SIZE,
    )


@router.get("/studies/{study_id}")
def study_page(
    request: Request,
    study_id: str,
    context: ScannedContext,
    axes: AxesQuery,
    env: Text = None,
    metric: Text = None,
) -> HTMLResponse:
    """Show every environment's verdict, and the seeds, looks and curves of `env`, by default the first."""
    record, snapshot = context.studies.read(study_id)
    study = describe_study(snapshot, record)
    if env and env not in study.results:
        raise NotFound(f"env: the study is not on {quote(env)}")
    result = study.results[env or study.envs[0]]
    variants = _best_first(result)
    trained = [variant for variant in result.variants if not variant.baseline]
    colours = {variant.name: number for number, variant in enumerate(trained)}
    drawn = [variant for variant in variants if variant.group and not variant.baseline][:COLOURS]
    runs = [run for variant in drawn for run in _runs(snapshot, variant)]
    scores = [seed.score for variant in variants for seed in variant.seeds if seed.score is not None]
    return render(
        request,
        "study.html",
        study=study,
        home=study.project,
        result=result,
        variants=variants,
        colours=colours,
        scale=_scale(variants, scores),
        has_scores=bool(scores),
        differences=_differences(snapshot, variants),
        lines={variant.group: colours[variant.name] for variant in drawn},
        names={variant.group: variant.name for variant in drawn},
        note=band_note(snapshot, runs),
        keys=keys_to_draw(runs, metric or (None if result.metric.endswith("_return") else result.metric)),
        metric=metric,
        metrics=metric_choices(runs, metric),
        axes=axes,
        most_seeds=MAX_STUDY_SEEDS,
    )
