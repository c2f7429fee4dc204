"""One action on many runs. Those that refuse it do not hold up the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from rlboard.app.db.removing import Removal
from rlboard.app.index.index import Index
from rlboard.app.services.runs import RunService
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.spec.run import Tags
from rlboard.spec.validation import Checked

GONE = "there is no such run"


class BulkRequest(Checked):
    action: Literal["cancel", "delete", "tag", "untag"]
    runs: list[str] = Field(min_length=1, max_length=1000)
    """Their ids."""
    tags: Tags = []
    """To add, or with `untag` to remove."""

    @model_validator(mode="after")
    def _tags_go_with_tagging(self) -> Self:
        if bool(self.tags) != (self.action in ("tag", "untag")):
            raise InvalidInput("tags", f"{self.action} {'takes none' if self.tags else 'needs at least one'}")
        return self


@dataclass(frozen=True)
class Refusal:
    cause: str
    runs: list[str]


@dataclass(frozen=True)
class BulkResult:
    done: list[str]
    failed: list[Refusal]
    """One for each cause."""


def _is_running(index: Index, run_id: str) -> bool:
    try:
        return index.run(run_id).state == "running"
    except NotFound:
        return False


def _for_each(run_ids: Iterable[str], action: Callable[[str], object]) -> BulkResult:
    done: list[str] = []
    failed: dict[str, list[str]] = {}
    for run_id in dict.fromkeys(run_ids):
        try:
            action(run_id)
        except NotFound:
            failed.setdefault(GONE, []).append(run_id.encode(errors="replace").decode())
        except (InvalidInput, WrongState) as error:
            # Without the field's name, which is no part of this request.
            failed.setdefault(str(error).split(": ", 1)[-1], []).append(run_id)
        else:
            done.append(run_id)
    return BulkResult(done, [Refusal(cause, ids) for cause, ids in failed.items()])


def _delete(run_ids: list[str], runs: RunService, workspace: Workspace) -> BulkResult:
    """Those that can be deleted go in one change."""
    outcome = BulkResult([], [])

    def choose(with_jobs: set[str]) -> Removal:
        nonlocal outcome
        folders: dict[str, Path] = {}

        def add(run_id: str) -> None:
            folders[run_id] = runs.folder_to_delete(run_id, with_jobs)

        outcome = _for_each(run_ids, add)
        return Removal(folders)

    workspace.remove(choose)
    return outcome


def apply_bulk_action(order: BulkRequest, runs: RunService, workspace: Workspace) -> BulkResult:
    if order.action == "delete":
        return _delete(order.runs, runs, workspace)
    if order.action == "cancel":
        # Running ones last, or the slots that they free would start runs that are about to be cancelled.
        in_order = sorted(order.runs, key=partial(_is_running, workspace.index))
        return _for_each(in_order, runs.control.cancel)
    with runs.retagging(order.tags) if order.action == "tag" else runs.retagging(remove=order.tags) as retag:
        return _for_each(order.runs, retag)
