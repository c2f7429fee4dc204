"""Repeating the top configurations on fresh seeds, because the winner of many tries looks too good."""

from itertools import count, islice

from rlboard.app.analytics.index import Index
from rlboard.app.analytics.leaderboard import leaderboard
from rlboard.app.analytics.standings import Scoring
from rlboard.errors import InvalidInput, WrongState
from rlboard.rundir.layout import CONFIG
from rlboard.spec.files import read_spec
from rlboard.spec.resolve import Inspector, resolve
from rlboard.spec.run import Confirmation, RunConfig, RunSpec
from rlboard.spec.validation import quote


def fresh_seed_configs(
    index: Index, wanted: Confirmation, scoring: Scoring, inspect: Inspector
) -> list[RunConfig]:
    """Those that another program trained, or that changed on the way, cannot be repeated."""
    with index.lock:
        rows = [row for row in leaderboard(index, scoring, env=wanted.env).rows if row.rank]
        firsts = [(row, index.run(row.runs[0])) for row in rows]
        own = [(row, run) for row, run in firsts if run.source == "rlboard" and not run.changes][: wanted.top]
        folders = [index.folder(run.id) for _, run in own]
        used = {run.seed for run in index.runs() if run.env == wanted.env}
    if not rows:
        raise WrongState(f"env: no configuration of {quote(wanted.env)} has a score yet")
    if not own:
        raise WrongState(
            "env: rlboard did not train these runs, or they were changed, so it cannot repeat them"
        )
    seeds = list(islice((seed for seed in count() if seed not in used), wanted.seeds))
    configs = []
    for (row, run), folder in zip(own, folders, strict=True):
        try:
            recorded = {
                key: value for key, value in read_spec(folder / CONFIG).items() if key in RunSpec.model_fields
            }
            spec = RunSpec.parse(
                recorded | {"params": run.params, "seed": None, "seeds": seeds, "preset": False}
            )
            configs += [
                config.model_copy(update={"confirms": row.group}) for config in resolve(spec, inspect)
            ]
        except InvalidInput as error:
            raise WrongState(f"{row.label} cannot be repeated here: {error}") from error
    return configs
