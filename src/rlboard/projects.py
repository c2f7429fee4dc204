"""A project's name, which keeps work apart and is no part of a configuration."""

import unicodedata

NO_PROJECT = "-"
"""In place of a project's name: the runs that are in no project."""
LONGEST_PROJECT = 100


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
