"""The versions of the user's code that runs have trained on, and merging those that are the same."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from rlboard.app.db import code_merges, edits
from rlboard.app.index.runs import Run
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound
from rlboard.spec.validation import Checked, quote, unknown
from rlboard.usercode.record import UNRECORDED

Kind = Literal["env", "algorithm"]


class Versions(Checked):
    """Some versions of the code of one environment, or of one plug-in."""

    env: str | None = None
    """The environment whose code it is."""
    algorithm: str | None = None
    """The plug-in whose code it is, in place of `env`."""
    versions: list[str] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _has_one_owner(self) -> Self:
        if (self.env is None) == (self.algorithm is None):
            raise InvalidInput("env", "give either env or algorithm")
        return self

    @property
    def owner(self) -> tuple[Kind, str]:
        return ("env", self.env) if self.env is not None else ("algorithm", self.algorithm or "")


@dataclass(frozen=True)
class CodeVersion:
    """One version of an environment's or a plug-in's code, and the runs that trained on it."""

    kind: Kind
    name: str
    """The name of the environment or the plug-in."""
    version: str
    same_as: str | None
    """The version that it has been merged into."""
    runs: int
    first_used: str | None
    commit: str | None
    files: list[str]


def _runs_by_version(workspace: Workspace, project: str | None) -> dict[tuple[Kind, str, str], list[Run]]:
    """The runs of each version, oldest first. A run that changed its code counts for each version it had."""
    groups = workspace.index.snapshot(project).groups.values()
    members = [member for group in groups for member in group.members.values()]
    members.sort(key=lambda member: (member.run.created_at or "", member.until is None, member.run.id))
    found: dict[tuple[Kind, str, str], dict[str, Run]] = defaultdict(dict)
    for run in (member.run for member in members):
        if run.can.make_env:
            found["env", run.env or "", run.code.environment or UNRECORDED][run.id] = run
            if run.code.test_environment:
                found["env", run.env or "", run.code.test_environment][run.id] = run
        if run.can.name_its_code:
            found["algorithm", run.algorithm or "", run.code.algorithm or UNRECORDED][run.id] = run
    recorded = {(kind, name) for kind, name, version in found if version != UNRECORDED}
    return {key: list(runs.values()) for key, runs in found.items() if key[:2] in recorded}


def code_versions(workspace: Workspace, project: str | None = None) -> list[CodeVersion]:
    """List the versions by environment and then by plug-in, the oldest of each first."""
    versions = []
    for key, runs in _runs_by_version(workspace, project).items():
        same_as, created_at, code = workspace.merges.get(key), runs[0].created_at, runs[0].code
        versions.append(CodeVersion(*key, same_as, len(runs), created_at, code.commit, list(code.files)))
    return sorted(versions, key=lambda version: (version.kind != "env", version.name))


@contextmanager
def _editing_merges(workspace: Workspace, wanted: Versions) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the owner's versions, oldest first, and the version that each counts as. The latter is saved."""
    known = [found.version for found in code_versions(workspace) if (found.kind, found.name) == wanted.owner]
    if not known:
        raise NotFound(f"{wanted.owner[0]}: no run of {quote(wanted.owner[1])} has recorded any code")
    for version in wanted.versions:
        if version not in known:
            raise InvalidInput("versions", unknown("version", version, known))
    with workspace.database.begin() as connection:
        edits.begin(connection)
        stored = code_merges.load(connection)
        same_as = {version: version for version in known}
        same_as |= {key[2]: target for key, target in stored.items() if key[:2] == wanted.owner}
        yield known, same_as
        merged = {version: target for version, target in same_as.items() if version != target}
        code_merges.save(connection, *wanted.owner, merged)
    workspace.load_edits()


def merge_versions(workspace: Workspace, wanted: Versions) -> list[CodeVersion]:
    """Declare versions the same. Their runs are then one task, and pool as seeds where settings agree."""
    if len(set(wanted.versions)) < 2:
        raise InvalidInput("versions", "name at least two to merge")
    with _editing_merges(workspace, wanted) as (known, same_as):
        joined = {same_as[version] for version in wanted.versions}
        # The others count as the oldest, so that its groups keep their ids.
        oldest = next(version for version in known if same_as[version] in joined)
        same_as |= {version: oldest for version, target in same_as.items() if target in joined}
    return code_versions(workspace)


def split_versions(workspace: Workspace, wanted: Versions) -> list[CodeVersion]:
    """Take versions out of their merges. The versions that they leave behind stay merged together."""
    with _editing_merges(workspace, wanted) as (known, same_as):
        staying = [version for version in known if version not in wanted.versions]
        for leaving in wanted.versions:
            followers = [version for version in staying if same_as[version] == leaving]
            same_as[leaving] = leaving
            for version in followers:
                same_as[version] = followers[0]
    return code_versions(workspace)
