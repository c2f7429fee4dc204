"""Routes that list projects, and put a watched folder in one."""

from fastapi import APIRouter, Response

from rlboard.app.services.folders.folders import Folder, folder_at
from rlboard.app.services.runs.moving import move_folder
from rlboard.app.services.runs.projects import ProjectList, list_projects
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.export import FormatQuery
from rlboard.spec.projects import Destination

router = APIRouter(tags=["projects"])


@router.get("/projects", response_model=ProjectList)
def get_projects(context: ScannedContext, export: FormatQuery) -> Response:
    """List the projects, with what is in each. A project exists as long as a run is in it."""
    found = list_projects(context.workspace.index.runs())
    return export.respond_records(found, "projects", found.projects, "name", "runs")


@router.patch("/folders/project")
def put_folder_in_project(path: str, body: Destination, context: ScannedContext) -> Folder:
    """Put the runs of a watched folder, or of a folder or table in one, in a project. So are later ones.

    A run that has a project of its own keeps it. If several paths apply to a run, the nearest wins.
    """
    return folder_at(context.workspace, move_folder(context.workspace, path, body.project))
