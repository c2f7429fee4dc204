"""Which project a run is in: the one that it was moved to, or else its own, or else its folder's."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from rlboard.app.readers.description import Description


def _of_nearest(by_path: Mapping[str, str], folder: str, files: Iterable[str]) -> str | None:
    for name in files:
        if project := by_path.get(os.path.join(folder, name)):
            return project
    while folder not in by_path and (parent := os.path.dirname(folder)) != folder:
        folder = parent
    return by_path.get(folder)


def project_of(
    run: Description, edits: Mapping[str, Any], by_path: Mapping[str, str], folder: str, files: Iterable[str]
) -> str | None:
    """`edits` are the database's, and `by_path` has the projects of watched folders and tables."""
    moved: str | None = edits.get("project", run.edits.get("project"))
    if moved is not None:
        return moved or None
    return run.project or (_of_nearest(by_path, folder, files) if by_path else None)
