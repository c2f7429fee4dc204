"""Projects in requests: a move, and a sweep or study, whose spec may name one at its top or in `base`."""

from typing import Any

from pydantic import BaseModel

from rlboard.errors import InvalidInput
from rlboard.projects import tidy_project
from rlboard.spec.run import Project
from rlboard.spec.validation import Checked, quote


class Destination(Checked):
    """The project to move something to."""

    project: Project
    """Its name. Null, an empty name or `-` is no project."""


def with_project_in_base(spec: Any) -> Any:
    """A spec, not yet validated, whose `project` is also in its `base`. Two different names are refused."""
    if not isinstance(spec, dict) or not isinstance(project := spec.get("project"), str):
        return spec
    base = spec.get("base", {})
    if isinstance(base, BaseModel):
        base = base.model_dump(exclude_unset=True)
    if not isinstance(base, dict) or not tidy_project(project):
        return spec
    inner = base.get("project")
    if isinstance(inner, str) and tidy_project(inner) not in ("", tidy_project(project)):
        raise InvalidInput("project", f"is {quote(project)}, but base.project is {quote(inner)}; give one")
    return spec | {"base": base | {"project": project}}
