"""Versions of the user's code."""

from dataclasses import dataclass

from fastapi import APIRouter

from rlboard.app.services.code_versions import (
    CodeVersion,
    Versions,
    code_versions,
    merge_versions,
    split_versions,
)
from rlboard.app.web.context import ScannedContext

router = APIRouter(prefix="/code", tags=["results"])


@dataclass(frozen=True)
class VersionList:
    versions: list[CodeVersion]


@router.get("")
def list_code_versions(context: ScannedContext) -> VersionList:
    """Each version of an environment's or a plug-in's code that a run has trained on."""
    return VersionList(code_versions(context.workspace))


@router.post("/merge")
def merge_code_versions(wanted: Versions, context: ScannedContext) -> VersionList:
    """Declares that these versions are the same, so that their runs are ranked together."""
    return VersionList(merge_versions(context.workspace, wanted))


@router.post("/split")
def split_code_versions(wanted: Versions, context: ScannedContext) -> VersionList:
    """Takes these versions out of whatever they were merged with."""
    return VersionList(split_versions(context.workspace, wanted))
