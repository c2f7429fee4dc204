"""Routes for the inside of a run's test: its episodes, and their steps."""

import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import to_builtins

from rlboard.app.services.playback.episodes import list_episodes
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.errors import TooBusy
from rlboard.tables.records import episodes_table

router = APIRouter(tags=["episodes"])

TRACE_TIMEOUT_SECONDS = 60.0
"""How long a request waits for its trace. This is less than `Client`'s timeout, and the manual's nginx's."""
_LONGEST_HEADER = 2000

Beside = Annotated[
    str | None, Query(description="A run's id, or `none`. The default is the task's baseline, if it has one.")
]
Numbers = Annotated[
    list[int] | None, Query(description="The number of a test episode, from 0. It may be repeated.")
]
First = Annotated[
    int | None, Query(description="How many test episodes, from the first. The default is all.")
]


def _header(texts: list[str]) -> str:
    """Text that a CSV file has no place for, as a header's value: a JSON string, in ASCII."""
    return json.dumps("; ".join(texts)[:_LONGEST_HEADER].encode("ascii", "replace").decode())


@router.get("/runs/{run_id}/episodes", responses=error_docs(409))
def episodes(run_id: str, context: ScannedContext, export: FormatQuery, beside: Beside = None) -> Response:
    """List a run's test episodes with their returns, beside those of a baseline or another run.

    Each of `episodes` has its `return`, `beside_return` and `difference`. `same_task` says whether both runs
    played the same episodes, and `typical` is the one whose difference is nearest the median.
    """
    listed = list_episodes(context.workspace.index, run_id, beside)
    response = export.respond_records(
        listed,
        f"{run_id}-episodes",
        listed.episodes,
        "episode",
        to_tables=lambda: [episodes_table(to_builtins(listed))],
    )
    if listed.warnings:
        response.headers["X-Warnings"] = _header(listed.warnings)
    return response


@router.get("/runs/{run_id}/trace", responses=error_docs(409, 429))
async def trace(
    run_id: str, context: ScannedContext, export: FormatQuery, episode: Numbers = None, episodes: First = None
) -> Response:
    """Get a row for each step of test episodes: the observation, the action, the reward and `info`.

    The first request waits while they are played. After a 429 the playing continues, so ask again.
    A trace of over 5 million values, or 300 s of playing, is a 409: ask for fewer episodes.

    The answer has `columns`, `rows`, `weights_step`, `left_out` and `warnings`. Its `episodes` have each
    one's `seed`, `options`, `return`, `length` and `stored_return`, and whether it `reproduced` the test.
    """
    work = await run_in_threadpool(context.workspace.traces.request, run_id, episode or (), episodes)
    # Waiting holds no thread, and giving up cancels nothing that others wait for.
    deadline = asyncio.get_running_loop().time() + TRACE_TIMEOUT_SECONDS
    while not work.done():
        if asyncio.get_running_loop().time() >= deadline:
            raise TooBusy("trace: its episodes are still being played; try again shortly")
        await asyncio.sleep(0.05)
    found = work.result()
    response = await run_in_threadpool(export.stream, found.json, f"{run_id}-trace", found.csv, found.tables)
    if found.head.warnings:
        response.headers["X-Warnings"] = _header(found.head.warnings)
    if found.head.left_out:
        response.headers["X-Left-Out"] = _header(list(found.head.left_out))
    return response
