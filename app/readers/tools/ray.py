"""Trials of Ray Tune and RLlib, from 0.5 on, read without Ray."""

import json
import math
import os
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rlboard.app.readers.description import Description
from rlboard.app.readers.files import read_end, read_text, try_read
from rlboard.app.readers.folders.listing import Listing
from rlboard.app.readers.folders.sources import RAY_RESULTS, known_sources
from rlboard.app.readers.formats.tables.json_rows import parse_object
from rlboard.app.readers.protocol import Survey
from rlboard.app.readers.settings.config_files import read_config
from rlboard.app.readers.settings.fields import from_config, pop_setting
from rlboard.app.readers.values import clean_text, sanitise, to_int, to_text, to_time
from rlboard.naming.conventions import RLLIB_STEPS
from rlboard.numeric import to_number
from rlboard.rundir.status import State

STATE_FILE = re.compile(r"experiment_state.*\.json")
MAX_STATE_BYTES = 256 << 20
SILENCE_SECONDS = 600
"""A running trial's state is unknown once it has been silent for this long and for three iterations."""

_TRIAL_TIMES = ("start_time", "last_result_time", "last_update_time")
_ROW_BYTES = 1 << 20
_ERROR_BYTES = 64 << 10
_LIVE: dict[str, State] = {"RUNNING": "running", "PENDING": "queued", "PAUSED": "paused"}


class TuneTrial(NamedTuple):
    """A trial as Tune's `experiment_state` file lists it."""

    id: str
    folder: str
    trainable: str | None
    status: str
    config: dict[str, Any]
    steps: int | None
    started: float | None
    listed: float = 0.0
    """When the state file that lists it was written."""


def _object(value: Any) -> dict[str, Any]:
    value = json.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=256)
def _trials_in(path: Path, stamp: object) -> list[TuneTrial]:
    """Parse a state file. `stamp` changes with the file, so that the cache does not go stale."""
    state = _object(read_text(path, MAX_STATE_BYTES))
    stats, runner = _object(state.get("stats")), _object(state.get("runner_data"))
    # From 2.7 it no longer says when it was written, which was no earlier than any time in it.
    times = [stats.get("timestamp"), stats.get("start_time"), runner.get("_start_time")]
    entries = state.get("trial_data") or state.get("checkpoints") or []
    trials = []
    for entry in entries if isinstance(entries, list) else ():
        # Objects up to 0.8, then strings of JSON, and from 2.7 pairs of those.
        parts = map(_object, entry if isinstance(entry, list) else [entry])
        trial = {key: value for part in parts for key, value in part.items()}
        times += map(trial.get, _TRIAL_TIMES)
        stop = trial.get("stopping_criterion")
        steps = [stop.get(key) for key in RLLIB_STEPS] if isinstance(stop, dict) else []
        trials.append(
            TuneTrial(
                id=clean_text(str(trial.get("trial_id") or "")),
                folder=re.split(r"[/\\]", str(trial.get("relative_logdir") or trial.get("logdir") or ""))[-1],
                trainable=to_text(sanitise(trial.get("trainable_name"))),
                status=clean_text(str(trial.get("status"))),
                config=sanitise(config) if isinstance(config := trial.get("config"), dict) else {},
                steps=next(filter(None, map(to_int, sanitise(steps))), None),
                started=to_number(trial.get("start_time")),
            )
        )
    listed = max((at for at in map(to_number, times) if at and math.isfinite(at)), default=0.0)
    return [trial._replace(listed=listed) for trial in trials]


def listed_trials(experiment: Path, warnings: list[str]) -> list[TuneTrial]:
    """Return the trials of every state file, newest file first. Each launch writes a file of its own."""

    def read(path: Path) -> list[TuneTrial]:
        facts = path.stat()
        return _trials_in(path, (facts.st_ctime_ns, facts.st_size))

    try:
        names = sorted(filter(STATE_FILE.fullmatch, os.listdir(experiment)), reverse=True)
    except OSError:
        return []
    return [trial for name in names for trial in try_read(experiment, name, read, warnings) or ()]


def _last_row(path: Path) -> dict[str, Any]:
    rows = map(parse_object, reversed(read_end(path, _ROW_BYTES).rsplit(b"\n", 3)))
    return next(filter(None, rows), {})


def _find_trial(
    trials: list[TuneTrial], name: str, row: dict[str, Any], config: dict[str, Any]
) -> TuneTrial | None:
    """Find a folder's trial by its id, its folder's name or its config, since folders get renamed."""
    for matches in (
        lambda trial: trial.id and trial.id == row.get("trial_id"),
        lambda trial: trial.folder == name,
        lambda trial: trial.id and f"_{trial.id}_" in f"_{name}_",
    ):
        if found := next(filter(matches, trials), None):
            return found
    alike = {trial.id: trial for trial in reversed(trials) if config and trial.config == config}
    return next(iter(alike.values())) if len(alike) == 1 and not row.get("trial_id") else None


def _set_state(run: Description, trial: TuneTrial | None, row: dict[str, Any], error: str | None) -> None:
    status = trial.status if trial else None
    # Times from inside the files, since copying a folder makes it look new.
    last_seen = max(to_number(row.get("timestamp")) or 0.0, trial.listed if trial else 0.0)
    recent = time.time() - last_seen < max(SILENCE_SECONDS, 3 * (to_number(row.get("time_this_iter_s")) or 0))
    if status == "TERMINATED" or (status != "ERROR" and row.get("done") is True):
        run.state = "finished"
    elif status in _LIVE and recent:
        run.state, run.provisional = _LIVE[status], True
    elif status == "ERROR" or error:
        run.state, run.traceback = "failed", error
        run.error = error.strip().splitlines()[-1] if error else "Ray lists the trial as ERROR"
    elif status in _LIVE:
        since = (to_time(last_seen) or "")[:10] if last_seen else "long ago"
        run.warnings.append(f"Ray last listed it as {status}, but nothing has been heard of it since {since}")
    if error and run.state != "failed":
        run.warnings.append("it failed at least once, and went on; see error.txt")


def survey(listing: Listing) -> Survey | None:
    """Recognise a trial's folder by its `result.json`, its `params.json` or a state file beside it."""
    files, states = listing.files, sorted(filter(STATE_FILE.fullmatch, listing.parent_files))
    results = listing.named(RAY_RESULTS)
    # Other programs write a summary under this name, and some of them a params.json too.
    start = listing.peek(results[0]).lower() if results else ""
    is_trial = any(f'"{key}"' in start for key in ("training_iteration", *RLLIB_STEPS[:2]))
    if not is_trial and (states or ("params.json" in files and not start.strip())):
        has_output = not files.keys().isdisjoint((RAY_RESULTS, "progress.csv", "error.txt", "params.pkl"))
        is_trial = has_output or bool(states and "params.json" in files)
    if not is_trial:
        return None
    watched = (*results, "error.txt", "..", *(f"../{name}" for name in states[-1:]))
    owns = tuple(name for name in listing.folders if name.startswith("checkpoint"))
    return Survey(known_sources(listing, ray=True), listing.named("params.json"), watched, owns)


def describe(folder: Path, survey: Survey) -> Description:
    """Describe a trial from its own files and from the experiment's state files."""
    warnings: list[str] = []
    params = read_config(folder, survey, warnings)
    row = try_read(folder, RAY_RESULTS, _last_row, []) or {}
    trial = _find_trial(listed_trials(folder.parent, warnings), folder.name, row, params)
    logged = sanitise(row["config"]) if isinstance(row.get("config"), dict) else {}
    config = dict(params or (trial and trial.config) or logged)
    config["env_kwargs"] = pop_setting(config, "env_config")
    run = from_config(folder, config, "ray", warnings)
    if run.env and (named := re.fullmatch(r"<class '.*?(\w+)'>", run.env)):
        run.env = named[1]
    if trial:
        run.algorithm = run.algorithm or (trial.trainable and trial.trainable.lower())
        run.steps, run.details["trial_id"] = trial.steps, trial.id
        run.created_at = run.started_at = to_time(trial.started) or run.created_at
    else:
        reported_at, elapsed = to_number(row.get("timestamp")), to_number(row.get("time_total_s"))
        if reported_at is not None and elapsed is not None:
            run.created_at = to_time(reported_at - elapsed) or run.created_at
    error = try_read(folder, "error.txt", lambda path: read_end(path, _ERROR_BYTES), warnings) or b""
    _set_state(run, trial, row, error.decode(errors="replace").strip() or None)
    return run
