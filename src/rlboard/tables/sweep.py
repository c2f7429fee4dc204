"""A sweep's tables: its members, its importances, and a population's history."""

from rlboard.tables.records import records_table
from rlboard.tables.table import Record, Table

_MEMBERS = (
    "Each row is one run, so it has no interval. The best of many runs is flattered by luck, "
    "until fresh seeds confirm it."
)
_IMPORTANCES = "An importance is a parameter's share in what makes a trial good. They add up to 1."


def sweep_rows(sweep: Record, table: str) -> list[Record]:
    """The records of one of a sweep's tables."""
    if table == "importances":
        return [{"parameter": name, "importance": share} for name, share in sweep[table].items()]
    return list(sweep[table])


def sweep_columns(sweep: Record, table: str) -> list[str]:
    """The main fields of one of a sweep's tables."""
    params = [f"params.{name}" for name in sweep["spec"]["space"]]
    held_out = any(member["seen_return"] is not None for member in sweep["members"])
    scores = ["seen_return", "test_return", "generalisation_gap"] if held_out else ["test_return"]
    if any(member["test_score"] != member["test_return"] for member in sweep["members"]):
        scores.insert(0, "test_score")
    number = "trial" if sweep["method"] == "tpe" else "member"
    return {
        "members": [number, "run", "state", "step", *params, "score", *scores],
        "lineage": ["step", "member", "donor", *params],
        "rounds": ["step", "copied", "reason"],
        "schedule": ["step", "member", *params],
        "importances": ["parameter", "importance"],
        "refused": [*params, "cause"],
    }[table]


def _members_table(sweep: Record, caption: str) -> Table:
    """The members, without their ids, and without a state or a step that they all share."""
    members = sweep["members"]
    names = sweep_columns(sweep, "members")
    names[names.index("run")] = "seed"
    shared = [name for name in ("seed", "state", "step") if len({member[name] for member in members}) == 1]
    best = next((member for member in members if member["run"] == sweep["best"]), None)
    notes = [
        sweep["verdict"] and sweep["verdict"]["text"],
        best and f"The best weights are those of {names[0]} {best[names[0]]}, the run {best['run']}.",
        _MEMBERS,
        f"All have {', '.join(f'{name} {members[0][name]}' for name in shared)}." if shared else None,
        sweep["ended_early"],
        sweep["hindrance"],
        *sweep["warnings"],
    ]
    return records_table(members, [name for name in names if name not in shared], caption, notes)


def sweep_table(sweep: Record, table: str = "members") -> Table:
    """Make one of the tables of `/sweeps/{id}`'s answer."""
    caption = f"{sweep['name']} ({sweep['method']}, on {sweep['env']}): {table}"
    if table == "members":
        return _members_table(sweep, caption)
    notes = [sweep["importances_note"] or _IMPORTANCES] if table == "importances" else []
    return records_table(sweep_rows(sweep, table), sweep_columns(sweep, table), caption, notes)
