"""The form that starts a study. Its script fills it in, and `POST /studies/cost` checks it."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.leaderboard import task_results
from rlboard.app.analytics.repeatable import template_run, why_not_repeatable
from rlboard.app.services.studies.study_views import Study
from rlboard.app.services.submitting.catalogue import algorithms_and_scripts, environments
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, ScoringQuery, Text
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput
from rlboard.spec.models import MODELS
from rlboard.spec.resolve import DEFAULT_STEPS
from rlboard.spec.run import RunSpec
from rlboard.spec.study import DEFAULT_BATCH, DEFAULT_MAX_SEEDS
from rlboard.wording import count, number

router = APIRouter()

_ROWS_OF_A_BOARD = 50


@router.get("/submit/study/rows")
def rows_to_tick(context: ScannedContext, query: FilterQuery, scoring: ScoringQuery) -> dict[str, Any]:
    """The best rows of an environment's boards, each with the reason if a study cannot take it."""
    results = task_results(context.workspace.index.snapshot(query.project), query, scoring)
    rows = []
    for result in results:
        board = result.board
        task = f" on {board.task.label}" if len(results) > 1 else ""
        for row in board.rows[:_ROWS_OF_A_BOARD]:
            score = f"{number(row.sample.mean)} over {count(row.sample.n, 'seed')}" if row.sample else None
            detail = f"{score or 'no score'}{task}"
            cause = why_not_repeatable(board, template_run(row))
            rows.append({"group": row.key, "label": board.label(row), "detail": detail, "cause": cause})
        rows += [
            {"group": row.group.id, "label": row.label, "detail": f"a baseline{task}", "cause": None}
            for row in result.baselines.rows
        ]
    return {"rows": rows}


def _given_spec(text: str) -> dict[str, Any]:
    try:
        spec = json.loads(text)
    except (ValueError, RecursionError):
        spec = None
    if not isinstance(spec, dict):
        raise InvalidInput("spec", "should be a study's spec, as a JSON object")
    return spec


def _spec_like(study: Study, keep: list[str] | None) -> dict[str, Any]:
    result = study.results[study.envs[0]]
    # The study that ends a tuning was not written by anyone. Its variants are taken as rows.
    rows = [{"group": variant.confirms or variant.group} for variant in result.variants]
    written = study.spec.get("variants") or rows
    if isinstance(written, list):
        written = dict(zip(study.variants, written, strict=True))
    return study.spec | {
        "variants": {name: fields for name, fields in written.items() if not keep or name in keep},
        "base": {name: value for name, value in study.spec.get("base", {}).items() if name != "project"},
        "project": study.project,
        "envs": study.envs,
    }


@router.get("/submit/study")
def study_form(
    request: Request,
    context: ScannedContext,
    spec: Text = None,
    like: Text = None,
    keep: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    """Show the form.

    `like` fills it in with that study's spec, or only with its variants in `keep`. `spec` replaces fields.
    """
    snapshot = context.workspace.index.snapshot()
    source = context.studies.get(like) if like else None
    filled = _given_spec(spec) if spec else {}
    if source:
        filled = _spec_like(source, keep) | filled
    written = filled.get("variants")
    entries = written.values() if isinstance(written, dict) else written if isinstance(written, list) else ()
    known = {}
    for fields in (entry for entry in entries if isinstance(entry, dict)):
        group = snapshot.groups.get(str(fields.get("group")))
        if run := group.first.run if group else snapshot.runs.get(str(fields.get("run"))):
            known[fields.get("group") or run.id] = snapshot.label(run)
            filled.setdefault("envs", [run.env])
    return render(
        request,
        "study_form.html",
        source=source,
        filled=json.dumps({"spec": filled, "labels": known, "run_fields": list(RunSpec.model_fields)}),
        algorithms=[algorithm.name for algorithm in algorithms_and_scripts(context.workspace.scripts)],
        models=list(MODELS),
        envs=sorted(environments(context.workspace.probe), key=lambda env: not env.presets),
        defaults={"steps": DEFAULT_STEPS, "batch": DEFAULT_BATCH, "max": DEFAULT_MAX_SEEDS},
    )
