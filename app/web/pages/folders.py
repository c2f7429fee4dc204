"""The folders that are watched, and what the data folder takes on disk."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.services.folders import watched_folders
from rlboard.app.web.context import Scanned
from rlboard.app.web.rendering import render

router = APIRouter()


@router.get("/folders")
def folders_page(request: Request, context: Scanned) -> HTMLResponse:
    return render(
        request,
        "folders.html",
        folders=watched_folders(context.workspace),
        usage=context.workspace.storage.usage(),
    )
