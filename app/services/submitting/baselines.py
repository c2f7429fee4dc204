"""Submitting a baseline: what `POST /baselines` and `rlboard baseline` call."""

from contextlib import suppress
from dataclasses import dataclass

from rlboard.app.analytics.baselines.strays import why_alone
from rlboard.app.index.runs import Run
from rlboard.app.services.submitting.submit import queue_runs
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, RlboardError
from rlboard.projects import NO_PROJECT
from rlboard.rundir.code_copies import missing_copies
from rlboard.rundir.grants import check_allowed, check_test_options, latest_config
from rlboard.spec.baseline import (
    TASK_FIELDS,
    BaselineSpec,
    baseline_config,
    presets_env_kwargs,
    resolve_baseline,
)
from rlboard.spec.run import RunConfig
from rlboard.usercode.data_files import changed_data
from rlboard.usercode.fingerprint import without_plugin


@dataclass(frozen=True)
class QueuedBaseline:
    """The baseline's run, and why it will not meet the trained runs of its environment, if it will not."""

    runs: list[Run]
    warnings: list[str]


def config_of_like(workspace: Workspace, run_id: str) -> RunConfig:
    """The config of the run that a baseline takes its task from."""
    try:
        run = workspace.current_run(run_id)
    except NotFound as error:
        raise InvalidInput("like", str(error)) from error
    if not run.can.make_env:
        raise InvalidInput("like", "rlboard did not train this run, so it does not know its episodes")
    return latest_config(workspace.index.folder(run.id), "like")


def _can_replay(workspace: Workspace, run: RunConfig) -> bool:
    """Whether the run's environment can be made just as it was, from its copies and under its grant."""
    with suppress(RlboardError):
        check_allowed(workspace.data, run)
        return not (missing_copies(workspace.data, run.code) or changed_data(run.code))
    return False


def check_baseline(workspace: Workspace, spec: BaselineSpec) -> RunConfig:
    """Resolve a baseline under the workspace's trust. Nothing is queued."""
    workspace.trust.check_values("evaluation.test_options", spec.evaluation.test_options)
    if spec.like is None:
        return resolve_baseline(spec, workspace.probe.inspector_for(None, spec.rule))
    run = config_of_like(workspace, spec.like)
    if "test_options" not in spec.evaluation.model_fields_set:
        check_test_options(workspace.data, run, workspace.trust)
    filled = spec.over(run)
    if "project" not in spec.model_fields_set:
        filled = filled.model_copy(update={"project": workspace.index.run(spec.like).project})
    is_same_task = spec.model_fields_set.isdisjoint(set(TASK_FIELDS) - {"env"} | {"resources"})
    is_same_masks = run.params.get("action_masks") is not False and not run.baseline
    if is_same_task and is_same_masks and not spec.rule and _can_replay(workspace, run):
        # Random play needs no code of its own, so it joins the run's board even after the files were edited.
        masked = bool(run.params.get("action_masks"))
        return baseline_config(filled, without_plugin(run.code), run.versions, masked)
    return resolve_baseline(filled, workspace.probe.inspector_for(run.code, spec.rule))


def _preset_warnings(run: Run) -> list[str]:
    for env_kwargs in presets_env_kwargs(run.env or ""):
        if lacking := [f"{key}={value}" for key, value in env_kwargs.items() if key not in run.env_kwargs]:
            return [
                f"A preset gives runs of {run.env} the env_kwargs {', '.join(lacking)}, which this "
                "baseline lacks, so they will be on another board. Give it those, or a run as like."
            ]
    return []


def warnings_of(workspace: Workspace, spec: BaselineSpec, run: Run) -> list[str]:
    """Why a new baseline does not meet its environment's trained runs, or will not meet those of a preset."""
    snapshot = workspace.index.snapshot(run.project or NO_PROJECT)
    return why_alone(snapshot, run) or ([] if spec.like else _preset_warnings(run))


def submit_baseline(
    workspace: Workspace, spec: BaselineSpec, idempotency_key: str | None = None
) -> QueuedBaseline:
    """Check a baseline with a few real steps, and queue it. The index must have been scanned."""
    config = check_baseline(workspace, spec)
    request = ["baseline", spec.model_dump(exclude_defaults=True)]
    runs, warnings = [], []
    for run_id in queue_runs(workspace, [config], request, idempotency_key):
        # For a repeated key, it may have been deleted since.
        with suppress(NotFound):
            runs.append(workspace.current_run(run_id))
            warnings += warnings_of(workspace, spec, runs[-1])
    return QueuedBaseline(runs, warnings)
