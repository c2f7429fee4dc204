"""What commands have made of one of rlboard's own runs."""

from dataclasses import replace

from rlboard.app.readers.protocol import Description
from rlboard.rundir.commands import Event
from rlboard.rundir.status import ACTIVE_STATES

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
