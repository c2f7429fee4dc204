"""Waiting for runs, sweeps and evaluations to end, by polling a client with or without a server."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rlboard.errors import NotFound
from rlboard.rundir.status import ACTIVE_STATES

Record = dict[str, Any]
RunRef = str | Mapping[str, Any]
"""A run, or its id."""


def id_of(run: RunRef) -> str:
    return run if isinstance(run, str) else run["id"]


def _poll_interval(runs: list[Record], waited: float) -> float:
    """Choose how long to sleep: longer while the end is far off, since polling takes time from training."""
    done = sum(run["step"] for run in runs)
    left = sum(max(0, (run["steps"] or 0) - run["step"]) for run in runs if run["state"] in ACTIVE_STATES)
    return min(1.0, max(0.2, waited * min(1, left / max(done, 1)) / 4))


def wait_for(
    fetch: Callable[[str], Record],
    runs: Iterable[RunRef],
    timeout: float | None = None,
    on_progress: Callable[[list[Record]], None] = lambda runs: None,
) -> list[Record]:
    """Poll runs or sweeps with `fetch` until all have ended, and return their last records."""
    started = time.monotonic()
    latest = [fetch(id_of(run)) for run in runs]
    while active := [position for position, run in enumerate(latest) if run["state"] in ACTIVE_STATES]:
        on_progress(latest)
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"{len(active)} of {len(latest)} runs have not ended after {timeout:g} s")
        waited = time.monotonic() - started
        time.sleep(
            min(_poll_interval(latest, waited), math.inf if timeout is None else max(0, timeout - waited))
        )
        for position in active:
            latest[position] = fetch(latest[position]["id"])
            # Runs start in order, so there is no need to ask after the rest of a long queue.
            if latest[position]["state"] == "queued":
                break
    return latest


def wait_for_evaluation(
    fetch: Callable[[str], Record], runs: Iterable[RunRef], name: str, timeout: float | None = None
) -> list[Record]:
    """Poll runs with `fetch` until none has this evaluation pending, and return their last records."""

    def fetch_part(run_id: str) -> Record:
        run = fetch(run_id)
        part = next((part for part in run["evaluations"] if part["name"] == name), None)
        if part is None:
            raise NotFound(f"{run_id} has no evaluation {name}")
        return {"id": run_id, "state": part["state"], "step": 0, "steps": 0, "run": run}

    return [part["run"] for part in wait_for(fetch_part, runs, timeout)]
