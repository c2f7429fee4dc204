"""Repeating the top configurations on fresh seeds, because the winner of many tries looks too good."""

import math
from itertools import count, islice
from typing import Any

from rlboard.app.analytics.leaderboard import leaderboard
from rlboard.app.analytics.runs import Run, standing_in_population
from rlboard.app.analytics.standings import Scoring
from rlboard.app.services.workspace import Workspace
from rlboard.errors import InvalidInput, NotFound, WrongState
from rlboard.rundir.layout import CONFIG
from rlboard.rundir.sweeps import SweepRecord, read_sweep
from rlboard.search.history import ancestry
from rlboard.spec.files import read_spec
from rlboard.spec.resolve import resolve
from rlboard.spec.run import Confirmation, RunConfig, RunSpec
from rlboard.spec.validation import quote


def schedule_of(record: SweepRecord, run: Run) -> list[dict[str, Any]]:
    """The parameters that a member's best weights were trained with, from step 0, through their donors."""
    # The weights of an interval's last step, which is rounded up to `n_envs`, are saved before any copy.
    before = run.best.step - run.params["n_envs"] + 1 if run.best else math.inf
    origin, copies = ancestry(run.member or 0, record.lineage, before)
    stages = [
        (0, origin, record.initial[origin]),
        *((each.step, each.member, each.params) for each in copies),
    ]
    return [{"step": step, "member": holder, "params": params} for step, holder, params in stages]


def _repeat(workspace: Workspace, run: Run, seeds: list[int]) -> RunSpec:
    recorded = read_spec(workspace.index.folder(run.id) / CONFIG)
    fields = {key: value for key, value in recorded.items() if key in RunSpec.model_fields}
    fields |= {"params": run.params, "seed": None, "seeds": seeds, "preset": False}
    if run.search and run.sweep:
        record = read_sweep(workspace.data, run.sweep)
        first, *later = schedule_of(record, run)
        fields["params"] = run.params | first["params"]
        fields["schedule"] = [{"step": each["step"], "params": each["params"]} for each in later]
        fields["name"] = f"schedule of {record.name}"[:200]
    return RunSpec.parse(fields | {"name": fields["name"][:200]})


def fresh_seed_configs(
    workspace: Workspace, wanted: Confirmation, scoring: Scoring, sweep: str | None = None
) -> list[RunConfig]:
    """A population is repeated as its winner's schedule.

    Runs that another program trained, or that somebody changed on the way, cannot be repeated.
    """
    index = workspace.index
    with index.lock:
        rows = [row for row in leaderboard(index, scoring, env=wanted.env, sweep=sweep).rows if row.rank]
        own = []
        for row in rows:
            runs = [run for run in map(index.run, row.runs) if sweep in (None, run.sweep)]
            run = max(runs, key=standing_in_population) if runs[0].search else runs[0]
            own += [(row, run)] * (run.source == "rlboard" and not run.changes)
        used = {run.seed for run in index.runs() if run.env == wanted.env}
    if not rows:
        field, what = ("state", "the sweep") if sweep else ("env", quote(wanted.env))
        raise WrongState(f"{field}: no configuration of {what} has a score yet")
    if not own:
        raise WrongState(
            "env: rlboard did not train these runs, or they were changed, so it cannot repeat them"
        )
    seeds = list(islice((seed for seed in count() if seed not in used), wanted.seeds))
    configs = []
    for row, run in own[: wanted.top]:
        try:
            repeats = resolve(_repeat(workspace, run, seeds), workspace.probe.inspect)
        except (InvalidInput, NotFound) as error:
            raise WrongState(f"{row.label} cannot be repeated here: {error}") from error
        configs += [config.model_copy(update={"confirms": row.group}) for config in repeats]
    return configs
