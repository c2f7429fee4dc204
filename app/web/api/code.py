"""Routes for the versions of the user's code."""

from dataclasses import dataclass

from fastapi import APIRouter

from rlboard.app.services.code.code_diff import CodeDiff, code_diff
from rlboard.app.services.code.code_versions import (
    CodeVersion,
    Versions,
    code_versions,
    merge_versions,
    split_versions,
)
from rlboard.app.web.context import ScannedContext
from rlboard.app.web.parameters import ProjectQuery

router = APIRouter(prefix="/code", tags=["results"])


@dataclass(frozen=True)
class VersionList:
    """Versions of the user's code."""

    versions: list[CodeVersion]


@router.get("")
def list_code_versions(context: ScannedContext, project: ProjectQuery = None) -> VersionList:
    """List each version of an environment's or a plug-in's code that a run has trained on."""
    return VersionList(code_versions(context.workspace, project))


@router.get("/diff")
def diff_code(a: str, b: str, context: ScannedContext, project: ProjectQuery = None) -> CodeDiff:
    """Show how the code and data differ between two runs, groups or versions of code."""
    return code_diff(context.workspace, a, b, project=project)


@router.post("/merge")
def merge_code_versions(body: Versions, context: ScannedContext) -> VersionList:
    """Declare these versions equivalent, so that their runs are ranked together."""
    return VersionList(merge_versions(context.workspace, body))


@router.post("/split")
def split_code_versions(body: Versions, context: ScannedContext) -> VersionList:
    """Undo a merge, so that the runs of these versions are ranked separately again."""
    return VersionList(split_versions(context.workspace, body))
