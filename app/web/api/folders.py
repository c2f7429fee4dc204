"""The watched folders."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from rlboard.app.services.folders import Folder, choose_folder_keys, watched_folders
from rlboard.app.web.context import Scanned
from rlboard.app.web.export import ExportQuery, records_csv
from rlboard.spec.run import KeyChoice

router = APIRouter(prefix="/folders", tags=["service"])


@dataclass(frozen=True)
class FolderList:
    folders: list[Folder]


@router.get("", response_model=FolderList)
def list_folders(context: Scanned, export: ExportQuery) -> Response:
    """What was found in each, and what was skipped and why."""
    folders = watched_folders(context.workspace)
    skipped = [{"folder": folder.path, **vars(each)} for folder in folders for each in folder.skipped]
    return export.respond(
        FolderList(folders), "skipped", lambda: records_csv(skipped, ("folder", "path", "reason"))
    )


@router.patch("")
def name_keys(path: str, choice: KeyChoice, context: Scanned) -> Folder:
    """Names the step or the return for the runs under a folder. An empty name goes back to guessing."""
    return choose_folder_keys(context.workspace, path, choice)
