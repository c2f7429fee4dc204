"""The versions of the user's code that runs have trained on, and merging those that are the same."""

from collections import defaultdict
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
    env: str | None = None
    """The environment whose code it is."""
    algorithm: str | None = None
    """Or the plug-in whose code it is."""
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
    kind: Kind
    name: str
    """Of the environment or the plug-in."""
    version: str
    same_as: str | None
    """The version that it has been merged into."""
    runs: int
    first_used: str | None
    commit: str | None
    files: list[str]


def _runs_by_version(workspace: Workspace) -> dict[tuple[Kind, str, str], list[Run]]:
    """The oldest first. A run that went on with other code counts for each version that it had."""
    members = [
        each for group in workspace.index.snapshot().groups.values() for each in group.members.values()
    ]
    found: dict[tuple[Kind, str, str], dict[str, Run]] = defaultdict(dict)
    for member in sorted(
        members, key=lambda each: (each.run.created_at or "", each.until is None, each.run.id)
    ):
        run = member.run
        if run.can.name_its_code:
            found["env", run.env or "", run.code.environment or UNRECORDED][run.id] = run
            found["algorithm", run.algorithm or "", run.code.algorithm or UNRECORDED][run.id] = run
    recorded = {(kind, name) for kind, name, version in found if version != UNRECORDED}
    return {key: list(runs.values()) for key, runs in found.items() if key[:2] in recorded}


def code_versions(workspace: Workspace) -> list[CodeVersion]:
    """By environment or plug-in, the oldest first."""
    versions = []
    for key, runs in _runs_by_version(workspace).items():
        first = runs[0]
        same_as = workspace.merges.get(key)
        versions.append(
            CodeVersion(*key, same_as, len(runs), first.created_at, first.code.commit, list(first.code.files))
        )
    return sorted(versions, key=lambda each: (each.kind != "env", each.name))


def _known_versions(workspace: Workspace, wanted: Versions) -> list[str]:
    known = [each.version for each in code_versions(workspace) if (each.kind, each.name) == wanted.owner]
    if not known:
        raise NotFound(f"{wanted.owner[0]}: no run of {quote(wanted.owner[1])} has recorded any code")
    for version in wanted.versions:
        if version not in known:
            raise InvalidInput("versions", unknown("version", version, known))
    return known


def _regroup(workspace: Workspace, wanted: Versions, is_merge: bool) -> list[CodeVersion]:
    known, named = _known_versions(workspace, wanted), set(wanted.versions)
    with workspace.database.begin() as connection:
        edits.begin(connection)
        stored = code_merges.load(connection)
        targets = {
            version: target for (*owner, version), target in stored.items() if tuple(owner) == wanted.owner
        }
        targets |= {version: version for version in known if version not in targets}
        if is_merge:
            joined = {targets[version] for version in named}
            # The oldest, so that its groups keep their ids.
            oldest = next(version for version in known if targets[version] in joined)
            targets |= {version: oldest for version, target in targets.items() if target in joined}
        else:
            for gone in named:
                others = [version for version in known if targets[version] == gone and version not in named]
                targets[gone] = gone
                for version in others:
                    targets[version] = others[0]
        code_merges.save(connection, *wanted.owner, {each: to for each, to in targets.items() if each != to})
    workspace.load_edits()
    return code_versions(workspace)


def merge_versions(workspace: Workspace, wanted: Versions) -> list[CodeVersion]:
    """Their runs are then one task, and those with the same settings are seeds of one configuration."""
    if len(set(wanted.versions)) < 2:
        raise InvalidInput("versions", "name at least two to merge")
    return _regroup(workspace, wanted, is_merge=True)


def split_versions(workspace: Workspace, wanted: Versions) -> list[CodeVersion]:
    """Each of them stands alone again."""
    return _regroup(workspace, wanted, is_merge=False)
