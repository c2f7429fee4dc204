"""Routes that receive the runs of `start_run(url=...)`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Request
from starlette.requests import ClientDisconnect

from rlboard.app.services.runs.uploads import RunWasDeleted, UploadService
from rlboard.app.web.context import AppContext, Context, ScannedContext
from rlboard.app.web.error_responses import error_docs
from rlboard.rundir.uploads import KEY_HEADER, Missing, Position, Receipt
from rlboard.spec.uploads import SHA256, LoggedCheckpoints, Upload

router = APIRouter(prefix="/uploads", tags=["uploads"], responses=error_docs(409, 410, 413, 429, 507))


async def _body(request: Request) -> bytes:
    try:
        return await request.body()
    except ClientDisconnect:
        raise HTTPException(400, "body: the sender went away before its end") from None


Key = Annotated[
    str,
    Header(
        alias=KEY_HEADER,
        pattern=r"^[0-9a-f]{32}$",
        description="Random, and the same in each request for a run.",
    ),
]
ByteOffset = Annotated[int, Query(ge=0, le=2**53, description="Where in the file the body belongs.")]
Piece = Annotated[bytes, Depends(_body)]
_TAKES_BYTES = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


@contextmanager
def _uploads(context: Context) -> Iterator[UploadService]:
    try:
        yield UploadService(context.workspace)
    except RunWasDeleted as error:
        raise HTTPException(410, str(error)) from None


@router.put("/{run_id}")
def describe_upload(run_id: str, upload: Upload, key: Key, context: ScannedContext) -> Receipt:
    """Create a run that is logged elsewhere, or update its config and status. Says what has arrived.

    Every upload route is safe to repeat, writes only to a run that was created with the same `Upload-Key`,
    and answers 410 for a deleted run.
    """
    with _uploads(context) as uploads:
        return uploads.describe(run_id, key, upload)


@router.post("/{run_id}/metrics", openapi_extra=_TAKES_BYTES)
def upload_rows(
    run_id: str,
    offset: ByteOffset,
    tail: Annotated[str, Query(pattern=SHA256, description="The SHA-256 of the 4,096 bytes before that.")],
    piece: Piece,
    key: Key,
    context: AppContext,
) -> Position:
    """Append the body to the run's `metrics.jsonl` if that ends at `offset`. Says where it ends now."""
    with _uploads(context) as uploads:
        return uploads.append_rows(run_id, key, Position(offset, tail), piece)


@router.put("/{run_id}/checkpoints")
def list_uploaded_checkpoints(
    run_id: str, listed: LoggedCheckpoints, key: Key, context: AppContext
) -> Missing:
    """Say which checkpoints the run keeps. They replace the earlier ones once none is missing."""
    with _uploads(context) as uploads:
        return uploads.expect_checkpoints(run_id, key, listed)


@router.post("/{run_id}/checkpoints/{sha256}", openapi_extra=_TAKES_BYTES)
def upload_weights(
    run_id: str,
    sha256: Annotated[str, Path(pattern=SHA256)],
    offset: ByteOffset,
    piece: Piece,
    key: Key,
    context: AppContext,
) -> Missing:
    """Append the body to a missing safetensors file, if `offset` bytes of it have arrived."""
    with _uploads(context) as uploads:
        return uploads.append_weights(run_id, key, sha256, offset, piece)
