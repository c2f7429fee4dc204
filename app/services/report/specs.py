"""The specs that train a task's configurations again, on the same seeds."""

from collections.abc import Sequence

from rlboard.app.index.grouping.groups import Group
from rlboard.app.services.report.content import Spec
from rlboard.app.services.submitting.rerun import repeat_spec
from rlboard.app.services.workspace import Workspace
from rlboard.credentials import hide_credentials
from rlboard.errors import RlboardError
from rlboard.rundir.config import read_run_config
from rlboard.spec.baseline import task_of_run
from rlboard.spec.run import MAX_SEEDS
from rlboard.tables.table import notes_of
from rlboard.wording import count

MOST_SPECS = 20
"""For each task, apart from its baselines."""


def _baseline_spec(workspace: Workspace, label: str, group: Group) -> Spec:
    run = group.first.run
    config = read_run_config(workspace.index.folder(run.id))
    fields = {"policy": run.algorithm, "name": run.name, "project": run.project, **task_of_run(config)}
    given = {name: value for name, value in fields.items() if value}
    return Spec(f"The baseline {label}", hide_credentials(given), "baseline")


def _training_spec(workspace: Workspace, label: str, group: Group) -> Spec:
    runs = [member.run for member in group.members.values()]
    seeds = sorted({run.seed for run in runs if isinstance(run.seed, int)})
    fields, caveat = repeat_spec(workspace, group.first.run, seeds[:MAX_SEEDS])
    notes = notes_of(
        caveat,
        "So its runs form another configuration."
        if group.first.run.changes or group.first.run.search
        else None,
        "It needs the author's own code, at the version above." if group.first.run.code.fingerprint else None,
        f"A spec takes {MAX_SEEDS:,} of the {len(seeds):,} seeds." if len(seeds) > MAX_SEEDS else None,
        "It starts from weights in the author's data folder." if fields.get("init_from") else None,
    )
    return Spec(label, fields, notes=notes)


def specs_of(workspace: Workspace, labelled: Sequence[tuple[str, Group]]) -> tuple[list[Spec], list[str]]:
    """The specs of these groups, which come best first, and notes on the groups that get none."""
    baselines = [(label, group) for label, group in labelled if group.first.run.baseline]
    trained = [(label, group) for label, group in labelled if not group.first.run.baseline]
    ours = [(label, group) for label, group in trained if group.first.run.can.repeat]
    specs, notes = [], []
    for label, group in [*ours[:MOST_SPECS], *baselines]:
        make = _baseline_spec if group.first.run.baseline else _training_spec
        try:
            specs.append(make(workspace, label, group))
        except RlboardError as error:
            notes.append(f"There is no spec for {label}: {error}.")
    if foreign := len(trained) - len(ours):
        notes.append(
            f"There is no spec for {count(foreign, 'configuration')} that another program trained, since "
            "rlboard only read the logs. The recorded settings are above."
        )
    if len(ours) > MOST_SPECS:
        notes.append(
            f"Specs are given for the best {MOST_SPECS} of {len(ours):,} configurations. For another, change "
            "the settings that differ."
        )
    return specs, notes
