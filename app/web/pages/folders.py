"""The Folders page: disk use, the watched folders, and what was skipped in them."""

from collections.abc import Container

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from rlboard.app.services.folders.folders import Folder, SkippedItem, watched_folders
from rlboard.app.services.folders.key_choices import kept_choices
from rlboard.app.services.folders.tables import known_tables
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.pages.table_forms import Draft, table_forms
from rlboard.app.web.parameters import KeyChoiceQuery, ProjectQuery, Text
from rlboard.app.web.rendering import render
from rlboard.errors import NotFound

router = APIRouter()

_FEWEST_FOLDED = 6
_MOST_UNFOLDED = 15


class SkippedSections:
    """A folder's skipped items, split so that long lists start folded. Tables with a form are left out."""

    def __init__(self, folder: Folder, with_forms: Container[str | None]) -> None:
        groups: dict[str, list[SkippedItem]] = {}
        for item in folder.skipped:
            if not item.routine and item.table not in with_forms:
                groups.setdefault(item.reason, []).append(item)
        rare = [item for items in groups.values() if len(items) < _FEWEST_FOLDED for item in items]
        self.listed, self.more = rare[:_MOST_UNFOLDED], rare[_MOST_UNFOLDED:]
        self.by_reason = {reason: items for reason, items in groups.items() if len(items) >= _FEWEST_FOLDED}
        self.routine = [item for item in folder.skipped if item.routine]


@router.get("/folders")
def folders_page(
    request: Request,
    context: ScannedContext,
    choice: KeyChoiceQuery,
    table: Text = None,
    scope: Text = None,
    project: ProjectQuery = None,
) -> HTMLResponse:
    """Show the folders. With `table`, also preview that table with the keys in the URL."""
    workspace, problem = context.workspace, None
    folders = sorted(watched_folders(workspace, project=project), key=lambda folder: not folder.watched)
    try:
        forms = table_forms(workspace, folders, Draft(table, scope, choice.named_keys()))
    except NotFound as error:
        # A table may be removed while it is open.
        forms, problem = table_forms(workspace, folders, Draft(None, None, {})), str(error)
    with_forms = {form.path for form in forms}
    return render(
        request,
        "folders.html",
        folders=[(folder, SkippedSections(folder, with_forms)) for folder in folders],
        forms=forms,
        problem=problem,
        choices=kept_choices(workspace),
        tables=known_tables(workspace.index) if workspace.key_choices else (),
        usage=workspace.storage.usage(),
    )
