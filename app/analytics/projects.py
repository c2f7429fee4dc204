"""What a result says about projects: that it mixes several, or that the one asked for does not exist."""

from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter

from rlboard.app.index.grouping.groups import Group
from rlboard.projects import NO_PROJECT
from rlboard.spec.validation import quote, unknown
from rlboard.wording import some_of

_MOST_NAMED = 5


def projects_in(groups: Iterable[Group]) -> set[str]:
    """The projects of these groups' runs. `NO_PROJECT` stands for the runs that are in none."""
    return set().union(*set(map(attrgetter("projects"), groups)))


def name_projects(projects: Collection[str]) -> str:
    """Two or more projects, in words that follow "runs of"."""
    names = [quote(name) for name in sorted(projects) if name != NO_PROJECT]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1:,} more"]
    listed = f"projects {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"project {names[0]}"
    return f"the {listed}" + (", and runs in no project" if NO_PROJECT in projects else "")


def mixing_warnings(groups: Sequence[Group], label: Callable[[Group], str] | None = None) -> list[str]:
    """Warnings if these groups are of several projects. With `label`, also of those that pool several."""
    projects = projects_in(groups)
    if len(projects) < 2:
        return []
    warnings = [f"This mixes runs of {name_projects(projects)}. Choose a project to keep them apart."]
    if label and (pooled := [label(group) for group in groups if len(group.projects) > 1]):
        warnings.append(f"Runs of different projects count as seeds of {some_of(pooled)}.")
    return warnings


def unknown_project_hint(chosen: str | None, known: Collection[str]) -> str | None:
    """Why a request for this project finds nothing, if no run is in it. `known` may hold `NO_PROJECT`."""
    if chosen in (None, NO_PROJECT) or chosen in known:
        return None
    names = sorted(set(known) - {NO_PROJECT})
    return unknown("project", chosen or "", names) + ("" if names else "; no run is in a project yet")
