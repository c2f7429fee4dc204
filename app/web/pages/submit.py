"""The form that submits runs and sweeps."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from rlboard.app.services.submitting.catalogue import algorithms_and_scripts, environments, presets_of
from rlboard.app.services.submitting.rerun import rerun_spec
from rlboard.app.services.submitting.spec_problems import Problem, all_problems
from rlboard.app.services.submitting.submit import check_size
from rlboard.app.web.context import AppContext
from rlboard.app.web.parameters import BLANK_IS_NONE
from rlboard.app.web.rendering import render, setting
from rlboard.search.plan import check_base
from rlboard.spec.env_names import default_model
from rlboard.spec.env_spec import EnvSpec
from rlboard.spec.models import MODELS
from rlboard.spec.resolve import DEFAULT_STEPS
from rlboard.spec.resources import Resources
from rlboard.spec.run import Evaluation, RunSpec, Stop
from rlboard.spec.sweep import Method, SweepSpec

router = APIRouter()

_SECTIONS = ("params", "evaluation", "resources", "stop")
_PLAIN_WORD = re.compile(r'[^\s,"]([^,"\r\n]*[^\s,"])?')


def as_words(words: Iterable[str]) -> str:
    """Join words with commas, for `words` in forms.js to split. A word that would not survive is quoted."""
    return ", ".join(
        word if _PLAIN_WORD.fullmatch(word) else json.dumps(word, ensure_ascii=False) for word in words
    )


def _form_values(spec: Mapping[str, Any]) -> dict[str, str]:
    """The text of each field, by its name."""
    values = {name: value for name, value in spec.items() if name not in _SECTIONS and value not in ({}, [])}
    values |= {
        f"{section}.{name}": value
        for section in _SECTIONS
        for name, value in (spec.get(section) or {}).items()
    }
    values |= {"tags": as_words(spec["tags"]), "seeds": ", ".join(map(str, spec["seeds"]))}
    return {name: setting(value) for name, value in values.items() if value is not None}


def _range(schema: Mapping[str, Any]) -> str | None:
    """A numeric field's range, in words."""
    schema = schema.get("anyOf", [schema])[0]
    above, least, most = (schema.get(name) for name in ("exclusiveMinimum", "minimum", "maximum"))
    if above is None and least is None:
        return None
    start, until = (f"From {least:,g}", " to") if above is None else (f"Above {above:,g}", ", up to")
    return f"{start}." if most is None or most > 10**6 else f"{start}{until} {most:,.10g}."


def _listed(problems: list[Problem]) -> dict[str, list[dict[str, str]]]:
    return {"problems": [{"field": field, "cause": cause} for field, cause in problems]}


@router.post("/submit/problems/runs")
def problems_of_runs(spec: dict[str, Any], context: AppContext) -> dict[str, list[dict[str, str]]]:
    """List every mistake in the form for runs. Nothing is queued."""

    def check(fields: dict[str, Any]) -> None:
        check_size(context.workspace, context.workspace.resolver.resolve(RunSpec.parse(fields))[0])

    return _listed(all_problems(spec, check))


@router.post("/submit/problems/sweeps")
def problems_of_sweep(spec: dict[str, Any], context: AppContext) -> dict[str, list[dict[str, str]]]:
    """List every mistake in the form for a sweep. Nothing is queued."""

    def check(fields: dict[str, Any]) -> None:
        has_default_space = spec.get("method") == "tpe" and "space" not in spec
        if fields.get("space") or has_default_space or not isinstance(fields.get("base"), dict):
            context.sweeps.preview(SweepSpec.parse(fields))
        else:
            check_base(fields["base"], context.workspace.resolver)
            if not spec.get("space"):
                SweepSpec.parse(fields)

    return _listed(all_problems(spec, check))


@router.get("/submit/defaults")
def defaults_of_env(env: str = "") -> dict[str, Any]:
    """An environment's default model and its presets, which the form shows in the fields that are empty."""
    return {"model": default_model(EnvSpec(env)), "presets": presets_of(env)}


@router.get("/submit")
def submit_form(
    request: Request,
    context: AppContext,
    method: Method | None = None,
    source: Annotated[str | None, Query(alias="from"), BLANK_IS_NONE] = None,
    start: Literal["best"] | None = None,
) -> HTMLResponse:
    """Show the form. `from` fills it in with that run's settings, and `start` also with its weights."""
    run = context.runs.get(source) if source else None
    again = run and rerun_spec(context.workspace, run, from_its_weights=bool(start))
    return render(
        request,
        "submit.html",
        algorithms=algorithms_and_scripts(context.workspace.scripts),
        models=list(MODELS),
        method=method,
        envs=sorted(environments(context.workspace.probe), key=lambda env: not env.presets),
        evaluation=Evaluation.model_json_schema()["properties"],
        stop=Stop.model_json_schema()["properties"],
        resources=Resources.model_json_schema()["properties"],
        default_steps=DEFAULT_STEPS,
        range_of=_range,
        source=run,
        is_child=bool(run and start),
        filled=_form_values(again.spec) if again else {},
        caveat=again and again.caveat,
    )
