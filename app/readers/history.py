"""What commands, schedules and selection have made of one of rlboard's own runs."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlboard.app.readers.protocol import Description
from rlboard.rundir.commands import Event
from rlboard.rundir.segments import read_selection
from rlboard.rundir.status import ACTIVE_STATES
from rlboard.spec.run import Membership, Stage

_MOST_WARNINGS = 5


def add_history(run: Description, history: list[Event]) -> None:
    """Its `params` and `steps` become those that it now has, and `changes` says what they were."""
    run.events = history
    for event in history:
        if event.step is None and run.state not in (*ACTIVE_STATES, "failed"):
            continue
        if event.steps:
            run.changes.append(f"extended from {run.steps}")
            run.steps = event.steps
        # Before the first step, a change makes it simply another configuration.
        if event.params and event.step != 0 and (event.step or run.started_at):
            old = replace(event, params={name: run.params.get(name) for name in event.params})
            run.changes.append(f"{old.label} until {event.step or 'now'}")
        run.params = run.params | event.params
    run.warnings += [warning for event in history for warning in event.warnings][-_MOST_WARNINGS:]


def add_plans(run: Description, config: dict[str, Any], folder: Path) -> None:
    """A member of a population has the `params` that it was last given. A schedule leaves the first ones."""
    run.schedule = [Stage.parse(each, "schedule").model_dump() for each in config.get("schedule") or ()]
    if not config.get("sweep"):
        return
    place = Membership.model_validate(config["sweep"])
    run.sweep, run.member, run.search = place.id, place.member, place.search or None
    if place.interval:
        for each in read_selection(folder).handovers:
            cause = f"took over from {each.donor}"
            run.events = [
                *run.events,
                Event("copy", each.at, step=each.step, params=each.params, cause=cause),
            ]
            run.params = run.params | each.params
        run.events = sorted(run.events, key=lambda event: math.inf if event.step is None else event.step)
