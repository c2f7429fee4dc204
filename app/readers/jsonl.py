"""Folders with a `metrics.jsonl`: rlboard's own, MPN-RL's, DreamerV3's and anybody else's."""

import re
from pathlib import Path
from typing import Any

import msgspec

from rlboard.app.readers.configs import attempt, config_file, from_config, read_config, take
from rlboard.app.readers.guesses import complete_from_path
from rlboard.app.readers.history import add_history, add_plans
from rlboard.app.readers.plain import to_text
from rlboard.app.readers.protocol import Description, Listing, Survey
from rlboard.app.readers.script import all_sources
from rlboard.rundir.checkpoints import read_index
from rlboard.rundir.commands import read_history
from rlboard.rundir.layout import (
    ATTEMPTS,
    CHECKPOINT_INDEX,
    CHECKPOINTS,
    COMMANDS,
    CONFIG,
    EVENTS,
    METRICS,
    SELECTION,
    STATUS,
)
from rlboard.rundir.status import current_status
from rlboard.usercode.record import Code


def _is_made_up(run: Description) -> bool:
    """Whether its name is the one that rlboard gives a run, or a sweep's run, that the user did not name."""
    if run.name in ("unnamed", run.algorithm, run.env):
        return True
    trained = rf"({re.escape(run.algorithm or '')}|(schedule of )?(grid|random|pbt|pb2) of \S+)"
    return bool(re.fullmatch(rf"{trained} on {re.escape(run.env or '')}(, member \d+)?", run.name))


def _add_own_settings(run: Description, config: dict[str, Any]) -> None:
    run.is_named = run.is_named and not _is_made_up(run)
    if "confirms_sweep" in config:
        run.confirms_sweep = to_text(config["confirms_sweep"]) or ""
    run.versions = msgspec.convert(config["versions"], dict[str, str])
    run.code = msgspec.convert(config.get("code") or {}, Code)


def _add_own_state(run: Description, folder: Path) -> None:
    before = len(run.warnings)
    if status := attempt(folder, STATUS, lambda _: current_status(folder), run.warnings):
        run.state, run.error, run.traceback = status.state, status.error, status.traceback
        run.started_at, run.finished_at, run.device = status.started_at, status.finished_at, status.device
        run.solved_step, run.backend, run.node = status.solved_step, status.backend, status.node
        run.pid = status.worker.pid if status.worker and status.worker.is_local else None
        run.provisional = status.state == "running"
        run.warnings += status.warnings
        if status.waiting_for:
            run.warnings.append(f"it waits for {status.waiting_for}")
        if status.interruption and status.state != "running":
            outlook = "it will go on by itself" if status.state == "queued" else "resume it to go on"
            run.warnings.append(f"it was interrupted: {status.interruption}; {outlook}")
    elif len(run.warnings) > before:
        run.state = "unknown"
    if index := attempt(folder, CHECKPOINT_INDEX, lambda _: read_index(folder), run.warnings):
        run.best = index.find("best")
    if history := attempt(folder, f"{COMMANDS} or {EVENTS}", lambda _: read_history(folder), run.warnings):
        add_history(run, history, index.checkpoints if index else [])


class JsonlReader:
    def survey(self, listing: Listing) -> Survey | None:
        if METRICS not in listing.files:
            return None
        config = config_file(listing) or (CONFIG,)
        return Survey(
            all_sources(listing),
            config,
            (STATUS, CHECKPOINT_INDEX, COMMANDS, EVENTS, SELECTION),
            owns=(ATTEMPTS, CHECKPOINTS),
        )

    def describe(self, folder: Path, survey: Survey) -> Description:
        warnings: list[str] = []
        config = read_config(folder, survey, warnings)
        own = "format_version" in config and "versions" in config
        if len({"experiment_name", "env_name", "model_type"} & config.keys()) > 1:
            config["algorithm"] = take(config, "algorithm", "algo") or "dqn"
        if {"task", "jax"} <= config.keys():
            config |= {"env_name": take(config, "task"), "algorithm": "dreamerv3"}
        source = (to_text(config.get("source")) or "rlboard") if own else "jsonl"
        run = from_config(folder, survey, config, source, own)
        run.warnings = warnings
        if own:
            run.state = "queued"
            attempt(folder, CONFIG, lambda _: _add_own_settings(run, config), run.warnings)
        else:
            complete_from_path(run, folder)
        # Other tools' folders may use these files' names for something else.
        if own or warnings:
            _add_own_state(run, folder)
        if own:
            attempt(folder, CONFIG, lambda _: add_plans(run, config, folder), run.warnings)
        return run
