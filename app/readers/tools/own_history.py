"""Applying commands, schedules and population handovers to the description of one of rlboard's own runs."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlboard.app.readers.description import Description, PreExtension
from rlboard.rundir.checkpoints import Checkpoint, best_until
from rlboard.rundir.commands import Event
from rlboard.rundir.population import read_member_plan
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.changes import params_after
from rlboard.spec.measures import Criterion
from rlboard.spec.run import Membership, Stage
from rlboard.spec.unstored import unstored_defaults
from rlboard.usercode.record import UNRECORDED

_MAX_WARNINGS = 5


def add_history(run: Description, history: list[Event], checkpoints: list[Checkpoint]) -> None:
    """Bring `params`, `steps` and `code` up to date, and list their earlier values in `changes`."""
    run.events = history
    for event in history:
        if event.step is None and run.state not in (*ACTIVE_STATES, "failed"):
            continue
        if event.steps:
            best = best_until(checkpoints, event.step, Criterion.of(run.evaluation))
            run.parts.append(
                PreExtension(
                    event.step, run.steps, run.params, list(run.changes), run.code, run.earlier_code, best
                )
            )
            how = ", having stopped early" if run.first_stop_reason and len(run.parts) == 1 else ""
            run.changes.append(f"extended from {run.steps}{how}")
            run.steps = event.steps
        if event.code:
            if event.code.fingerprint != run.code.fingerprint and event.step != 0:
                run.changes.append(f"code {run.code.fingerprint or UNRECORDED} until {event.step or 'now'}")
                run.earlier_code = [*run.earlier_code, (run.code.environment, event.step)]
            run.code = event.code
        # Before the first step, a change makes it simply another configuration.
        if event.params and event.step != 0 and (event.step or run.started_at):
            before = {**unstored_defaults(run.algorithm, run.model), **run.params}
            old = replace(event, params={name: before.get(name) for name in event.params})
            run.changes.append(f"{old.label} until {event.step or 'now'}")
        run.params = params_after(run.params, [event])
    run.warnings += [warning for event in history for warning in event.warnings][-_MAX_WARNINGS:]


def add_plans(run: Description, config: dict[str, Any], folder: Path) -> None:
    """Add the run's schedule and its place in a sweep.

    A member of a population gets the `params` that it was last given. A run with a schedule keeps its first
    ones.
    """
    run.schedule = [Stage.parse(stage, "schedule").model_dump() for stage in config.get("schedule") or ()]
    if not config.get("sweep"):
        return
    membership = Membership.model_validate(config["sweep"])
    run.sweep, run.member, run.search = membership.id, membership.member, membership.search or None
    if membership.interval:
        handovers = read_member_plan(folder).exploits
        run.params = params_after(run.params, handovers)
        for handover in handovers:
            cause = f"took over from {handover.donor}"
            copy = Event("copy", handover.at, step=handover.step, params=handover.params, cause=cause)
            run.events = [*run.events, copy]
        run.events = sorted(run.events, key=lambda event: math.inf if event.step is None else event.step)
