"""The folders that are watched, and what the data folder takes on disk."""

from collections.abc import Container
from typing import NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.services.folders import Folder, SkippedItem, watched_folders
from rlboard.app.services.key_choices import kept_choices
from rlboard.app.services.tables import known_tables
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.table_forms import Draft, table_forms
from rlboard.app.web.parameters import KeyChoiceQuery, Text
from rlboard.app.web.rendering import render
from rlboard.errors import NotFound

router = APIRouter()

_FEWEST_FOLDED, _MOST_UNFOLDED = 6, 15


class _Omissions(NamedTuple):
    listed: list[SkippedItem]
    by_reason: dict[str, list[SkippedItem]]
    """Those that many share."""
    more: list[SkippedItem]
    routine: list[SkippedItem]


def _folded(folder: Folder, with_forms: Container[str | None]) -> _Omissions:
    by_reason: dict[str, list[SkippedItem]] = {}
    for each in folder.skipped:
        if not each.routine and each.table not in with_forms:
            by_reason.setdefault(each.reason, []).append(each)
    rare = [each for same in by_reason.values() if len(same) < _FEWEST_FOLDED for each in same]
    return _Omissions(
        rare[:_MOST_UNFOLDED],
        {reason: same for reason, same in by_reason.items() if len(same) >= _FEWEST_FOLDED},
        rare[_MOST_UNFOLDED:],
        [each for each in folder.skipped if each.routine],
    )


@router.get("/folders")
def folders_page(
    request: Request, context: ScannedContext, choice: KeyChoiceQuery, table: Text = None, scope: Text = None
) -> HTMLResponse:
    workspace, problem = context.workspace, None
    folders = sorted(watched_folders(workspace), key=lambda folder: not folder.watched)
    try:
        forms = table_forms(workspace, folders, Draft(table, scope, choice.named_keys()))
    except NotFound as error:
        # A table may be removed while it is open.
        forms, problem = table_forms(workspace, folders, Draft(None, None, {})), str(error)
    with_forms = {form.path for form in forms}
    return render(
        request,
        "folders.html",
        folders=[(folder, _folded(folder, with_forms)) for folder in folders],
        forms=forms,
        problem=problem,
        choices=kept_choices(workspace),
        tables=known_tables(workspace.index) if workspace.key_choices else (),
        usage=workspace.storage.usage(),
    )
