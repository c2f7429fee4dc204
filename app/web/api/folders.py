"""The watched folders, their tables, and the keys that users name for them."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from rlboard.app.services.folders import MOST_LISTED, Folder, folder_at, watched_folders
from rlboard.app.services.key_choices import (
    KeptChoice,
    TablePreview,
    choose_for_path,
    forget_choice,
    kept_choices,
    preview_table,
    rescan,
)
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.export import FormatQuery, records_csv
from rlboard.app.web.parameters import KeyChoiceQuery
from rlboard.spec.run import KeyChoice

router = APIRouter(prefix="/folders", tags=["service"])


@dataclass(frozen=True)
class FolderList:
    folders: list[Folder]


@dataclass(frozen=True)
class ChoiceList:
    choices: list[KeptChoice]


@router.get("", response_model=FolderList)
def list_folders(context: ScannedContext, export: FormatQuery) -> Response:
    """What was found in each, and what was skipped and why."""
    folders = watched_folders(context.workspace, None if export.csv else MOST_LISTED)
    skipped = [{"folder": folder.path, **vars(each)} for folder in folders for each in folder.skipped]
    return export.respond(
        FolderList(folders), "skipped", lambda: records_csv(skipped, ("folder", "path", "reason"))
    )


@router.patch("")
def name_keys(path: str, choice: KeyChoice, context: ScannedContext) -> Folder:
    """Names the keys for a watched folder, or for any folder or table in one. The nearest choice holds."""
    path = choose_for_path(context.workspace, path, choice)
    rescan(context.workspace)
    return folder_at(context.workspace, path)


@router.get("/table")
def get_table(path: str, choice: KeyChoiceQuery, context: ScannedContext) -> TablePreview:
    """Its columns and first rows, and the runs that naming these keys would give. Nothing is kept.

    Only the first megabyte of a CSV or JSONL file is read.
    """
    return preview_table(context.workspace, path, choice)


@router.get("/choices", response_model=ChoiceList)
def list_choices(context: ScannedContext, export: FormatQuery) -> Response:
    """The keys that have been named, for paths and for runs."""
    choices = kept_choices(context.workspace)
    return export.respond(ChoiceList(choices), "choices", lambda: records_csv(choices, ("scope", "kind")))


@router.delete("/choices", status_code=204)
def delete_choice(scope: str, context: ScannedContext) -> None:
    """Forgets the keys that were named for a path or a run."""
    forget_choice(context.workspace, scope)
    rescan(context.workspace)
