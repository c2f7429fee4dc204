"""The page that scores finished runs again on one task, and lists the evaluations that there are."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.index.runs import Run
from rlboard.app.services.evaluations.evaluations import list_evaluations, why_not_scorable
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import FilterQuery, Text, parse_ids
from rlboard.app.web.rendering import render
from rlboard.queries import RunQuery
from rlboard.spec.evaluations import MOST_RUNS

router = APIRouter()


def _shared_arguments(runs: Sequence[Run]) -> tuple[dict[str, Any], list[str]]:
    """The `env_kwargs` that all of the runs trained with, and the names of those in which they differ."""
    first = runs[0].env_kwargs if runs else {}
    shared = {
        name: value
        for name, value in first.items()
        if all(name in run.env_kwargs and run.env_kwargs[name] == value for run in runs)
    }
    return shared, sorted({name for run in runs for name in run.env_kwargs} - shared.keys())


@router.get("/evaluations")
def evaluations_page(
    request: Request, context: ScannedContext, query: FilterQuery, runs: Text = None, name: Text = None
) -> HTMLResponse:
    """Offer the `runs`, or those that match the filters, for scoring. `name` is an evaluation to add to."""
    snapshot = context.workspace.index.snapshot(query.project)
    chosen = [snapshot.run(run_id) for run_id in parse_ids(runs or "", "runs", MOST_RUNS)]
    if not chosen and query.filters():
        chosen = context.runs.find(query)
    refusals = {run.id: cause for run in chosen if (cause := why_not_scorable(context.workspace, run))}
    scorable = [run for run in chosen if run.id not in refusals]
    envs = {run.env for run in chosen}
    everything = (
        run for run in context.runs.find(RunQuery(project=query.project)) if run.env in envs or not envs
    )
    evaluations = list_evaluations(everything)
    shared, differing = _shared_arguments(scorable)
    return render(
        request,
        "evaluations.html",
        runs=[*scorable, *(run for run in chosen if run.id in refusals)][:MOST_RUNS],
        total=len(chosen),
        labels={run.id: snapshot.label(run) for run in chosen},
        refusals=refusals,
        name=name or "",
        shared=json.dumps(shared, ensure_ascii=False) if shared else "",
        differing=differing,
        only_env=next(iter(envs)) if len(envs) == 1 else None,
        evaluations=[(found, Counter(part.state for part in found.runs)) for found in evaluations],
    )
