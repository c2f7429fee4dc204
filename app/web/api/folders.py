"""Routes for watched folders, their tables, and the user's choice of which column is which."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from rlboard.app.services.folders.folders import MOST_LISTED, Folder, folder_at, watched_folders
from rlboard.app.services.folders.key_choices import (
    KeptChoice,
    TablePreview,
    choose_for_path,
    forget_choice,
    kept_choices,
    preview_table,
)
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.export import FormatQuery
from rlboard.app.web.parameters import KeyChoiceQuery, ProjectQuery
from rlboard.spec.run import KeyChoice

router = APIRouter(prefix="/folders", tags=["service"])


@dataclass(frozen=True)
class FolderList:
    """The data folder and the watched folders."""

    folders: list[Folder]


@dataclass(frozen=True)
class ChoiceList:
    """The saved choices of keys."""

    choices: list[KeptChoice]


@router.get("", response_model=FolderList)
def list_folders(context: ScannedContext, export: FormatQuery, project: ProjectQuery = None) -> Response:
    """List the folders that are read, with the runs found in each, and what was skipped and why."""
    folders = watched_folders(context.workspace, MOST_LISTED if export.is_json else None, project)
    skipped = [{"folder": folder.path, **vars(item)} for folder in folders for item in folder.skipped]
    return export.respond_records(FolderList(folders), "skipped", skipped, "folder", "path", "reason")


@router.patch("")
def name_keys(path: str, choice: KeyChoice, context: ScannedContext) -> Folder:
    """Choose the keys (step, return, seed and so on) for a watched folder, or a folder or table in one.

    For each key the nearest choice wins: the run's, the table's, each folder's above it, and last the
    options of `serve`.

    An omitted key stays as it is, and an empty one is guessed again. A folder's choice applies to the files
    that have the column. `path` is absolute, as the server sees it, and one outside the watched folders gets
    404.
    """
    path = choose_for_path(context.workspace, path, choice)
    context.workspace.index.rescan_folders()
    return folder_at(context.workspace, path)


@router.get("/table")
def get_table(path: str, choice: KeyChoiceQuery, context: ScannedContext) -> TablePreview:
    """Preview a table: its columns, its first rows, and the runs that these keys would give.

    Nothing is saved. Only the first megabyte of a CSV or JSONL file is read.
    """
    return preview_table(context.workspace, path, choice)


@router.get("/choices", response_model=ChoiceList)
def list_choices(context: ScannedContext, export: FormatQuery) -> Response:
    """List the saved choices of keys, for paths and for runs."""
    choices = kept_choices(context.workspace)
    return export.respond_records(ChoiceList(choices), "choices", choices, "scope", "kind")


@router.delete("/choices", status_code=204)
def delete_choice(scope: str, context: ScannedContext) -> None:
    """Delete the saved choice of keys for a path or a run."""
    forget_choice(context.workspace, scope)
    context.workspace.index.rescan_folders()
