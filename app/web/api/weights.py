"""Routes that serve checkpoints, the best weights, and videos."""

import asyncio
import os
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.types import Receive, Scope, Send

from rlboard.app.services.playback.videos import VideoService, video_name
from rlboard.app.services.weights.best_weights import open_best_weights
from rlboard.app.services.weights.downloads import CheckpointInfo, OpenWeights
from rlboard.app.services.weights.exported_weights import ExportService
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.parameters import FilterQuery, ScoringQuery
from rlboard.app.web.project_hints import WARNING_HEADER, as_header
from rlboard.errors import TooBusy
from rlboard.output_files import WeightsFormat
from rlboard.tables.records import records_table

router = APIRouter(tags=["weights"])

_BINARY = "application/octet-stream"
_FILE: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "A safetensors file, or with `format` an ONNX file or SB3's zip",
        "content": {_BINARY: {}},
    }
}
_GIF: dict[int | str, dict[str, Any]] = {200: {"description": "A GIF", "content": {"image/gif": {}}}}
VIDEO_TIMEOUT_SECONDS = 100.0
"""How long a request waits for its video. This is less than the manual's nginx timeout."""
IfNoneMatch = Annotated[str, Header()]
WeightsFormatQuery = Annotated[
    WeightsFormat,
    Query(description="`onnx` exports the policy as ONNX, and `sb3` as a zip of Stable-Baselines3."),
]


class _FilePath(PathConvertor):
    """A path parameter that may contain a newline, as a file's name may. Starlette's `path` stops at one."""

    regex = "(?s:.*)"


register_url_convertor("file", _FilePath())


@dataclass(frozen=True)
class CheckpointList:
    """A run's saved checkpoints."""

    checkpoints: list[CheckpointInfo]


class _WeightsResponse(FileResponse):
    """Serves a file that is already open, even if it has since been renamed or deleted."""

    def __init__(self, weights: OpenWeights, headers: dict[str, str]) -> None:
        self._file = weights.file
        descriptor = self._file.fileno()
        super().__init__(
            f"/dev/fd/{descriptor}", 200, headers, _BINARY, None, weights.filename, os.fstat(descriptor)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


def _download_response(weights: OpenWeights, if_none_match: str) -> Response:
    checkpoint, stat = weights.checkpoint, os.fstat(weights.file.fileno())
    tag = checkpoint.sha256 or f"{stat.st_mtime_ns:x}-{stat.st_size:x}"
    headers = {"ETag": f'"{tag}"', "Cache-Control": "no-cache", "X-Run-Id": weights.run_id}
    if checkpoint.step is not None:
        headers["X-Step"] = str(checkpoint.step)
    if advice := weights.how_to_load:
        headers["X-How-To-Load"] = advice
    if headers["ETag"] in if_none_match:
        weights.file.close()
        return Response(status_code=304, headers=headers)
    return _WeightsResponse(weights, headers)


def _export_response(
    service: ExportService, weights: OpenWeights, format: WeightsFormat, if_none_match: str
) -> Response:
    exported = service.convert(weights, format)
    headers = {"ETag": f'"{exported.sha256}"', "Cache-Control": "no-cache", "X-Run-Id": weights.run_id}
    if weights.checkpoint.step is not None:
        headers["X-Step"] = str(weights.checkpoint.step)
    if headers["ETag"] in if_none_match:
        return Response(status_code=304, headers=headers)
    name = quote(exported.filename, errors="replace")
    headers["Content-Disposition"] = f"attachment; filename=\"{name}\"; filename*=utf-8''{name}"
    return Response(exported.data, 200, headers, _BINARY)


@router.get("/runs/{run_id}/checkpoints", response_model=CheckpointList)
def list_checkpoints(run_id: str, context: ScannedContext, export: FormatQuery) -> Response:
    """List a run's checkpoints, with their steps, scores and sizes."""
    checkpoints = context.downloads.checkpoints(run_id)
    names = ("name", "step", "best", "eval_return", "validation_return", "test_return", "size")
    return export.respond_records(
        CheckpointList(checkpoints),
        f"{run_id}-checkpoints",
        checkpoints,
        "name",
        "step",
        to_tables=lambda: [records_table(checkpoints, names, f"Checkpoints of {run_id}")],
    )


@router.get("/runs/{run_id}/checkpoints/{which:file}", response_class=Response, responses=_FILE)
def download_checkpoint(
    run_id: str,
    which: str,
    context: ScannedContext,
    format: WeightsFormatQuery = "safetensors",
    if_none_match: IfNoneMatch = "",
) -> Response:
    """Download a checkpoint. `which` is `best`, `latest`, a step, or the name of another tool's file."""
    weights = context.downloads.open_weights(run_id, which)
    if format != "safetensors":
        return _export_response(context.workspace.exports, weights, format, if_none_match)
    return _download_response(weights, if_none_match)


def _request_video(
    videos: VideoService, run_id: str, if_none_match: str
) -> tuple[dict[str, str], Future[bytes] | None]:
    """Return the response's headers and the future GIF, which is None if the client has it already."""
    weights = videos.open_weights(run_id)
    with weights.file:
        tag, step = f'"{video_name(weights)}"', str(weights.checkpoint.step)
        headers = {"ETag": tag, "Cache-Control": "no-cache", "X-Run-Id": weights.run_id, "X-Step": step}
        return headers, None if tag in if_none_match else videos.request(weights)


@router.get("/runs/{run_id}/video", response_class=Response, responses=_GIF | error_docs(409, 429))
async def video(run_id: str, context: ScannedContext, if_none_match: IfNoneMatch = "") -> Response:
    """Get a GIF of one episode played by the best weights. The first request waits while it is made.

    After a 429 the rendering continues, so ask again. `X-Step` is the step of the weights. A 409 means that
    rlboard did not train the run, or that rendering failed. A failure is remembered for two minutes.
    """
    headers, work = await run_in_threadpool(_request_video, context.workspace.videos, run_id, if_none_match)
    if work is None:
        return Response(status_code=304, headers=headers)
    # Waiting holds no thread, and giving up cancels nothing that others wait for.
    deadline = asyncio.get_running_loop().time() + VIDEO_TIMEOUT_SECONDS
    while not work.done():
        if asyncio.get_running_loop().time() >= deadline:
            raise TooBusy("video: is still being made; try again shortly")
        await asyncio.sleep(0.05)
    return Response(work.result(), 200, headers, "image/gif")


@router.get("/best", response_class=Response, responses=_FILE)
def download_best(
    context: ScannedContext,
    query: FilterQuery,
    scoring: ScoringQuery,
    format: WeightsFormatQuery = "safetensors",
    if_none_match: IfNoneMatch = "",
) -> Response:
    """Download the weights with the highest validation score on one task. `X-Run-Id` names their run.

    If rlboard did not train them, `X-How-To-Load` says how to load them. If they were chosen among several
    projects, `X-Warning` says so.
    """
    weights = open_best_weights(context.workspace, query, scoring)
    if format != "safetensors":
        response = _export_response(context.workspace.exports, weights, format, if_none_match)
    else:
        response = _download_response(weights, if_none_match)
    if weights.warning:
        response.headers[WARNING_HEADER] = as_header(weights.warning)
    return response
