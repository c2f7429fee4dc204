"""Describing the runs that rlboard's trainer and `start_run` write. Nothing about them is guessed."""

import re
from pathlib import Path
from typing import Any

import msgspec

from rlboard.app.readers.description import SCRIPT, Description
from rlboard.app.readers.files import try_read
from rlboard.app.readers.tools.own_evaluations import read_evaluations
from rlboard.app.readers.tools.own_history import add_history, add_plans
from rlboard.app.readers.values import clean_text, to_text, to_time
from rlboard.projects import project_name
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.commands import read_history
from rlboard.rundir.edits import read_edits
from rlboard.rundir.layout import CHECKPOINT_INDEX, COMMANDS, CONFIG, EDITS, EVENTS, SELECTION, STATUS
from rlboard.rundir.status import current_status
from rlboard.spec.wrappers import as_plain
from rlboard.usercode.record import Code


class _Config(msgspec.Struct):
    """`config.json` in any format version. Its fields have the names that they have in `Description`."""

    versions: dict[str, str]
    source: str = "rlboard"
    baseline: bool = False
    name: Any = None
    env: Any = None
    algorithm: Any = None
    model: Any = None
    """`start_run` stores these four as it is given them."""
    seed: int | str | None = None
    steps: int | None = None
    params: dict[str, Any] = {}
    env_kwargs: dict[str, Any] = {}
    wrappers: list[dict[str, Any]] = []
    evaluation: dict[str, Any] = {}
    info: dict[str, str] = {}
    stop: dict[str, Any] | None = None
    initial_weights: dict[str, Any] | None = None
    project: Any = None
    tags: list[Any] = []
    created_at: str | None = None
    confirms: str | None = None
    confirms_sweep: str | None = None
    study: str | None = None
    code: Code = Code()


INTERRUPTED = "it was interrupted: "
"""The start of the warning that says why a run waits."""
STATE_FILES = (STATUS, CHECKPOINT_INDEX, COMMANDS, EVENTS, SELECTION, EDITS)
"""The files beside `config.json` from which a run is described."""
_READ_ELSEWHERE = ("schedule", "sweep", "init_from", "not_passed")
_NOT_WHAT_WAS_TRAINED = (
    "format_version",
    "script",
    "log_every",
    "device",
    "backend",
    "resources",
    "expected_gpu_mb",
    "env_processes",
)
_KNOWN = frozenset((*_Config.__struct_fields__, *_READ_ELSEWHERE, *_NOT_WHAT_WAS_TRAINED))


def is_own(config: dict[str, Any]) -> bool:
    """Whether rlboard wrote this `config.json`."""
    return "format_version" in config and "versions" in config


def _is_made_up(run: Description) -> bool:
    """Whether its name is the one that rlboard gives a run, or a sweep's run, that the user did not name."""
    if run.name in ("unnamed", run.algorithm, run.env):
        return True
    trained = rf"({re.escape(run.algorithm or '')}|(schedule of )?(grid|random|tpe|pbt|pb2) of \S+)"
    return bool(re.fullmatch(rf"{trained} on {re.escape(run.env or '')}(, member \d+)?", run.name))


def _from_config(folder: Path, written: dict[str, Any]) -> Description:
    config = msgspec.convert(written, _Config, strict=False)
    fields = msgspec.structs.asdict(config)
    fields |= {name: to_text(fields[name]) for name in ("name", "env", "algorithm", "model")}
    fields["project"] = project_name(to_text(config.project))
    run = Description(**fields, state="queued")
    if run.baseline:
        run.source, run.model, run.seed, run.steps = "baseline", None, None, None
        run.evaluation = {name: value for name, value in run.evaluation.items() if name != "episodes"}
    if written.get("script") is True:
        run.source, run.model, run.steps, run.evaluation = SCRIPT, None, run.steps or None, {}
        run.warnings = [
            f"{name} {value} was not passed on, since its script's command has no {{{name}}}"
            for name, value in msgspec.convert(written.get("not_passed", {}), dict[str, int]).items()
        ]
    run.wrappers = as_plain(config.wrappers)
    # A later release may have added a setting, and runs that differ in it are not seeds of one another.
    run.params = config.params | {key: value for key, value in written.items() if key not in _KNOWN}
    if run.seed is None and isinstance(run.params.get("seed"), int | str):
        run.seed = run.params["seed"]
    run.params.pop("seed", None)
    run.is_named = bool(run.name) and not _is_made_up(run)
    run.name = run.name or clean_text(folder.name)
    run.tags = [text for tag in config.tags if (text := to_text(tag))]
    run.parent = to_text((config.initial_weights or {}).get("run"))
    run.created_at = to_time(config.created_at)
    if type(processes := written.get("env_processes")) is int and processes > 1:
        run.details = run.details | {"env_processes": processes}
    if "confirms_sweep" in written:
        run.confirms_sweep = config.confirms_sweep or ""
    return run


def add_state(run: Description, folder: Path) -> None:
    """Add the run's status, its best checkpoint and its history of commands."""
    before = len(run.warnings)
    if status := try_read(folder, STATUS, lambda _: current_status(folder), run.warnings):
        run.state, run.error, run.traceback = status.state, status.error, status.traceback
        run.started_at, run.finished_at, run.device = status.started_at, status.finished_at, status.device
        run.solved_step, run.backend, run.node = status.solved_step, status.backend, status.node
        run.env_backend, run.why_no_twin = status.env_backend, status.why_no_twin
        run.pid = status.worker.pid if status.worker and status.worker.is_local else None
        run.first_stop_reason = status.stop_reason
        run.provisional = status.state == "running"
        run.compiling = status.compiling and status.state == "running"
        run.compile_seconds = status.compile_seconds
        run.warnings += status.warnings
        run.logged_as = status.logged_as
        if status.waiting_for:
            run.warnings.append(f"it waits for {status.waiting_for}")
        if status.interruption and status.state != "running":
            outlook = "it will go on by itself" if status.state == "queued" else "resume it to go on"
            run.warnings.append(f"{INTERRUPTED}{status.interruption}; {outlook}")
    elif len(run.warnings) > before:
        run.state = "unknown"
    if index := try_read(folder, CHECKPOINT_INDEX, lambda _: read_index(folder), run.warnings):
        run.best = index.find("best")
    if history := try_read(folder, f"{COMMANDS} or {EVENTS}", lambda _: read_history(folder), run.warnings):
        add_history(run, history, index.checkpoints if index else [])
    if run.state == "finished" and run.first_stop_reason == "pruned":
        run.state = "pruned"
    elif run.state == "finished" and not run.parts:
        run.stop_reason = run.first_stop_reason


def describe_own(folder: Path, config: dict[str, Any], has_evaluations: bool = False) -> Description:
    """Describe one of rlboard's own runs. A damaged file becomes a warning."""
    warnings: list[str] = []
    run = try_read(folder, CONFIG, lambda _: _from_config(folder, config), warnings)
    if run is None:
        source = "start_run" if config.get("source") == "start_run" else "rlboard"
        run = Description(source=source, name=clean_text(folder.name), alone=True, warnings=warnings)
    add_state(run, folder)
    run.edits = try_read(folder, EDITS, lambda _: read_edits(folder), run.warnings) or {}
    if has_evaluations:
        run.evaluations = read_evaluations(folder, run.warnings)
        run.provisional |= any(score.state == "running" for score in run.evaluations)
    try_read(folder, CONFIG, lambda _: add_plans(run, config, folder), run.warnings)
    return run
