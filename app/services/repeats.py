"""Training a board's row again on other seeds, as confirmations and studies do."""

from rlboard.app.analytics.ranking.board import Board
from rlboard.app.analytics.ranking.row_results import RowResult
from rlboard.app.index.runs import Run
from rlboard.app.services.rerun import fresh_seed_spec
from rlboard.app.services.workspace import Workspace
from rlboard.errors import NotFound
from rlboard.rundir.code_copies import missing_copies
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.record import Code


def template_run(row: RowResult) -> Run:
    """Choose the run whose spec stands for a row.

    For a population it is the winner. Otherwise it is the newest, since merged versions of code may differ.
    """
    runs = [seed.member.run for seed in row.counted] or [member.run for member in row.members]
    if runs[0].search:
        return row.weights.runs[0][1].run if row.weights.runs else runs[0]
    return max(runs, key=lambda run: (run.can.train, run.created_at or "", run.id))


def why_not_repeatable(board: Board, run: Run) -> str | None:
    if not run.can.train:
        return "rlboard did not train it"
    if run.changes:
        return f"it was changed during training ({'; '.join(run.changes)})"
    if board.task.superseded and run.code.environment is None:
        return "its environment's code was not recorded, and has been replaced"
    return None


def check_code_is_kept(workspace: Workspace, code: Code) -> None:
    """Raise `NotFound` if a copy of a run's code is lost, or its data has changed."""
    if lost := [copy.path for copy in missing_copies(workspace.data, code)] + changed_data(code):
        raise NotFound(f"{lost[0]} is no longer as it was when the run was submitted")


def repeat_configs(
    workspace: Workspace, run: Run, group: str, seeds: list[int], sweep: str | None
) -> list[RunConfig]:
    """Make one config for each seed. They use the run's own copy of the user's code, and so its task."""
    check_code_is_kept(workspace, run.code)
    configs = resolve(fresh_seed_spec(workspace, run, seeds), workspace.probe.inspector_for(run.code))
    origin = {"confirms": group, "confirms_sweep": sweep, "code": run.code}
    return [config.model_copy(update=origin) for config in configs]
