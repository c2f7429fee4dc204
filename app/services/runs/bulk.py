"""Bulk actions: cancelling, deleting, tagging or moving runs. One that refuses does not stop the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from rlboard.app.db.removing import Removal
from rlboard.app.services.runs.moving import Move
from rlboard.app.services.runs.runs import RunService
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.spec.run import Project, Tags
from rlboard.spec.validation import Checked

_NO_SUCH_RUN = "there is no such run"


class BulkRequest(Checked):
    """One action, and the runs to apply it to."""

    action: Literal["cancel", "delete", "tag", "untag", "move"]
    runs: list[str] = Field(min_length=1, max_length=1000)
    """The runs' ids."""
    tags: Tags = []
    """The tags to add, or with `untag` to remove."""
    project: Project = None
    """For `move`, the project to move them to. Null, an empty name or `-` is no project."""
    whole: bool = False
    """For `move`: a run of a sweep or a study takes all of that along."""

    @model_validator(mode="after")
    def _tags_go_with_tagging(self) -> Self:
        if bool(self.tags) != (self.action in ("tag", "untag")):
            raise InvalidInput("tags", f"{self.action} {'takes none' if self.tags else 'needs at least one'}")
        return self

    @model_validator(mode="after")
    def _project_goes_with_moving(self) -> Self:
        if self.action == "move" and "project" not in self.model_fields_set:
            raise InvalidInput("project", "is required to move runs; null or - is no project")
        if self.action != "move" and (self.project or self.whole):
            field = "project" if self.project else "whole"
            raise InvalidInput(field, f"goes with move, not with {self.action}")
        return self


@dataclass(frozen=True)
class Refusal:
    """The runs that refused an action for one cause."""

    cause: str
    runs: list[str]


@dataclass(frozen=True)
class BulkResult:
    """Which runs took the action, and which refused it."""

    done: list[str]
    failed: list[Refusal]
    """The runs that refused, grouped by cause."""


def _for_each(run_ids: Iterable[str], action: Callable[[str], object]) -> BulkResult:
    done: list[str] = []
    failed: dict[str, list[str]] = {}
    for run_id in dict.fromkeys(run_ids):
        try:
            action(run_id)
        except NotFound:
            failed.setdefault(_NO_SUCH_RUN, []).append(run_id.encode(errors="replace").decode())
        except (InvalidInput, WrongState) as error:
            # Without the field's name, which is no part of this request.
            failed.setdefault(str(error).split(": ", 1)[-1], []).append(run_id)
        else:
            done.append(run_id)
    return BulkResult(done, [Refusal(cause, ids) for cause, ids in failed.items()])


def _delete(run_ids: list[str], runs: RunService, workspace: Workspace) -> BulkResult:
    """Delete all the runs that allow it, in one change."""
    result = BulkResult([], [])

    def choose(with_jobs: set[str]) -> Removal:
        nonlocal result
        folders: dict[str, Path] = {}

        def add(run_id: str) -> None:
            folders[run_id] = runs.folder_to_delete(run_id, with_jobs)

        result = _for_each(run_ids, add)
        return Removal(folders)

    workspace.remove(choose)
    return result


def _move(request: BulkRequest, workspace: Workspace) -> BulkResult:
    """Move all the runs that allow it, in one change. `done` also has those that they took along."""
    move, named = Move(workspace, request.project), set(request.runs)
    result = _for_each(request.runs, lambda run_id: move.add(run_id, request.whole, named))
    move.commit()
    return BulkResult([*result.done, *sorted(move.runs - set(result.done))], result.failed)


def apply_bulk_action(request: BulkRequest, runs: RunService, workspace: Workspace) -> BulkResult:
    """Apply the action to each run that allows it, and report the others by cause."""
    if request.action == "delete":
        return _delete(request.runs, runs, workspace)
    if request.action == "move":
        return _move(request, workspace)
    if request.action == "cancel":
        # Running ones last, or the slots that they free would start runs that are about to be cancelled.
        running = {run.id for run in workspace.index.runs() if run.state == "running"}
        in_order = sorted(request.runs, key=lambda run_id: run_id in running)
        return _for_each(in_order, runs.control.cancel)
    add, remove = (request.tags, []) if request.action == "tag" else ([], request.tags)
    with runs.retagging(add, remove) as retag:
        return _for_each(request.runs, retag)
