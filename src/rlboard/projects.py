"""A project's name, which keeps work apart and is no part of a configuration."""

import os
import unicodedata
from collections.abc import Mapping
from typing import Any

from rlboard.errors import InvalidInput

NO_PROJECT = "-"
"""In place of a project's name: the runs that are in no project."""
LONGEST_PROJECT = 100
VARIABLE = "RLBOARD_PROJECT"


def tidy_project(text: str) -> str:
    """A name with single spaces between its words, none around them, and accents in one encoding."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def project_name(text: str | None) -> str | None:
    """The name to store for a project, or None for a blank or `NO_PROJECT`. A bad one raises `ValueError`."""
    name = tidy_project(text or "")
    if len(name) > LONGEST_PROJECT:
        raise ValueError(f"should have at most {LONGEST_PROJECT} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise ValueError("should not hold a control character")
    return None if name in ("", NO_PROJECT) else name


def is_in_project(project: str | None, chosen: str | None) -> bool:
    """Whether something in `project` shows when `chosen` is a name, `NO_PROJECT`, or None for all."""
    return chosen is None or chosen == (project or NO_PROJECT)


def default_project() -> str | None:
    """The project in `RLBOARD_PROJECT`, for new runs that name none."""
    try:
        return project_name(os.environ.get(VARIABLE))
    except ValueError as error:
        raise InvalidInput(VARIABLE, str(error)) from error


def with_project(spec: Mapping[str, Any], project: str | None) -> dict[str, Any]:
    """The spec of a run, baseline, sweep or study, in `project` whatever it named. None changes nothing."""
    if project is None:
        return dict(spec)
    base = spec.get("base")
    if isinstance(base, Mapping) and "project" in base:
        spec = {**spec, "base": {**base, "project": project}}
    return {**spec, "project": project}


def with_default_project(spec: Mapping[str, Any], project: str | None = None) -> dict[str, Any]:
    """A spec that names no project, put in `project`, or else in that of `RLBOARD_PROJECT`."""
    base = spec.get("base")
    if "project" in spec or (isinstance(base, Mapping) and "project" in base):
        return dict(spec)
    return with_project(spec, project or default_project())
