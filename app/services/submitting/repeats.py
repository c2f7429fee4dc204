"""Training a board's row again on other seeds, as confirmations and studies do."""

from rlboard.app.index.runs import Run
from rlboard.app.services.submitting.rerun import declared_script, fresh_seed_spec
from rlboard.app.services.workspace import Workspace
from rlboard.errors import NotFound, WrongState
from rlboard.rundir.code_copies import missing_copies
from rlboard.scripts.fingerprint import script_code
from rlboard.scripts.resolve import resolve_script, why_no_seeds
from rlboard.spec.resolve import resolve
from rlboard.spec.run import RunConfig
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.record import Code


def check_code_is_kept(workspace: Workspace, code: Code) -> None:
    """Raise `NotFound` if a copy of a run's code is lost, or its data has changed."""
    if lost := [copy.path for copy in missing_copies(workspace.data, code)] + changed_data(code):
        raise NotFound(f"{lost[0]} is no longer as it was when the run was submitted")


def _script_again(workspace: Workspace, run: Run, seeds: list[int]) -> list[RunConfig]:
    """A script runs from its own files and not from copies, so they must be as they were."""
    script = declared_script(workspace, run)
    if cause := why_no_seeds(script):
        raise WrongState(cause)
    if script_code(script).algorithm != run.code.algorithm:
        raise WrongState(f"the script {script.name} or its command has changed since the run was submitted")
    return resolve_script(fresh_seed_spec(workspace, run, seeds), script)


def repeat_configs(
    workspace: Workspace, run: Run, group: str, seeds: list[int], sweep: str | None
) -> list[RunConfig]:
    """Make one config for each seed. They use the run's own copy of the user's code, and so its task."""
    if run.is_script:
        configs = _script_again(workspace, run, seeds)
    else:
        check_code_is_kept(workspace, run.code)
        configs = resolve(fresh_seed_spec(workspace, run, seeds), workspace.probe.inspector_for(run.code))
    origin = {"confirms": group, "confirms_sweep": sweep, "code": run.code}
    return [config.model_copy(update=origin) for config in configs]
