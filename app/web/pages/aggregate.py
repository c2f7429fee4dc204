"""The Aggregate page, which ranks algorithms over several environments."""

import json
from collections.abc import Iterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.analytics.aggregate.aggregate import aggregate, parse_baselines
from rlboard.app.analytics.aggregate.competitors import AggregateBy
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.charts import COLOURS, filter_values, scale_for
from rlboard.app.web.parameters import (
    BLANK_IS_NONE,
    AcrossEnvsQuery,
    ScoringQuery,
)
from rlboard.app.web.rendering import render
from rlboard.errors import InvalidInput
from rlboard.numeric import to_number
from rlboard.queries import Normalize, default_normalize
from rlboard.spec.validation import unknown
from rlboard.tables.aggregate import aggregate_verdict

router = APIRouter()


def _baseline_problems(typed: dict[str, list[str]], envs: list[str]) -> Iterator[str]:
    """Yield what is wrong with the baselines in the form. `typed` has each environment's low and high."""
    for name, (low, high) in typed.items():
        if name not in envs:
            yield f"A baseline is for an {unknown('environment', name, envs)}."
        elif low and not high:
            yield f"{name} has a score for 0, and needs one for 1."


@router.get("/aggregate")
def aggregate_page(
    request: Request,
    context: ScannedContext,
    query: AcrossEnvsQuery,
    scoring: ScoringQuery,
    by: AggregateBy = "algorithm",
    normalize: Annotated[Normalize | None, BLANK_IS_NONE] = None,
    env: Annotated[list[str] | None, Query()] = None,
) -> HTMLResponse:
    """Show the aggregate. The baselines come from the parameters `low:ENV` and `high:ENV`."""
    snapshot = context.workspace.index.snapshot(query.project)
    envs = sorted(filter(None, snapshot.envs))
    params = request.query_params
    named = [name.partition(":")[2] for name in params if name.startswith(("low:", "high:"))]
    typed = {name: [params.get(f"{end}:{name}", "") for end in ("low", "high")] for name in (*envs, *named)}
    by_default = default_normalize(any(map(any, typed.values())))
    normalize = normalize or by_default
    result = problem = baselines = None
    # The baselines stay in the form, unused, while another normalisation is tried.
    if normalize == "baselines":
        given = {name: [to_number(low or 0), to_number(high)] for name, (low, high) in typed.items() if high}
        baselines = json.dumps(given)
        problem = " ".join(_baseline_problems(typed, envs))
    try:
        if not problem:
            result = aggregate(snapshot, query, scoring, by, normalize, parse_baselines(baselines), env or ())
    except InvalidInput as error:
        problem = str(error).partition("; give")[0]
    rows = result.rows if result else []
    choices = {"by": by, "normalize": normalize, "baselines": baselines, "env": env}
    return render(
        request,
        "aggregate.html",
        envs=envs,
        ticked_envs=env or [],
        typed_baselines=typed,
        default_normalize=by_default,
        result=result,
        verdict=aggregate_verdict(msgspec.to_builtins(result), normalize) if result else None,
        problem=problem,
        scale=scale_for([(row.iqm, row.iqm_low, row.iqm_high) for row in rows]),
        profiles=[{"label": row.label, **vars(row.profile)} for row in rows[:COLOURS] if row.profile],
        **filter_values(snapshot.runs.values(), query, scoring, follows_runs=False),
        settings=choices | query.given() | scoring.given(),
    )
