"""What differs in the user's code between two runs or two groups, from the copies taken at submission."""

from dataclasses import dataclass

from rlboard.app.index.runs import Run
from rlboard.app.index.snapshot import Snapshot
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_in_source
from rlboard.errors import NotFound
from rlboard.rundir.code_copies import read_copy
from rlboard.rundir.credentials import run_credentials
from rlboard.spec.validation import quote
from rlboard.usercode.diff import FileDiff, diff_code
from rlboard.usercode.record import ModuleFile


@dataclass(frozen=True)
class CodeDiff:
    """The differences between the code and data behind two runs."""

    a: str
    """The id of the first run. For a group or a version of code, it is the newest run of that."""
    b: str
    files: list[FileDiff]


def _newest_run(snapshot: Snapshot, field: str, name: str) -> Run:
    """The run that stands for the id of a run or of a group, or for a version of code."""
    if name in snapshot.groups:
        runs = [member.run for member in snapshot.groups[name].members.values()]
    else:
        members = [member for group in snapshot.groups.values() for member in group.members.values()]
        runs = [member.run for member in members if member.run.id == name and member.until is None]
        runs = runs or [member.run for member in members if name in member.run.code.versions]
    if not runs:
        raise NotFound(f"{field}: no run, group or version of code is called {quote(name)}")
    return max(runs, key=lambda run: (run.created_at or "", run.id))


def diff_runs(workspace: Workspace, a: Run, b: Run) -> CodeDiff:
    """Compare the copies of two runs' modules, with credentials hidden, and the digests of their data."""
    if a.code.files == b.code.files:
        return CodeDiff(a.id, b.id, [])
    known = run_credentials(workspace.index.folder(a.id)) | run_credentials(workspace.index.folder(b.id))

    def read(module: ModuleFile) -> str | None:
        text = read_copy(workspace.data, module)
        return text and hide_in_source(text, known)

    return CodeDiff(a.id, b.id, diff_code(a.code, b.code, read))


def code_diff(workspace: Workspace, a: str, b: str, *, project: str | None = None) -> CodeDiff:
    """Compare the code behind two runs, groups or versions of code. They may be on different tasks."""
    snapshot = workspace.index.snapshot(project)
    return diff_runs(workspace, _newest_run(snapshot, "a", a), _newest_run(snapshot, "b", b))
