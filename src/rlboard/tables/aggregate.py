"""The aggregate's verdict and its three tables: the ranking, the improvements and the profiles."""

from collections.abc import Iterator

from rlboard.queries import Scoring
from rlboard.tables import cells
from rlboard.tables.method import score_meaning
from rlboard.tables.table import MOST_ROWS, Cell, Column, Record, Table, left_out_note, notes_of
from rlboard.wording import ABSENT, count

_NORMALISED = {
    "minmax": "Scores are scaled so that each environment's worst run is 0 and its best is 1.",
    "baselines": "Scores are scaled so that each environment's two given scores are 0 and 1.",
    "none": "Scores are not normalised.",
}
_RANKED = {"algorithm": "Algorithm", "model": "Model", "config": "Configuration"}


def _method(aggregate: Record, scoring: Scoring, normalize: str) -> str:
    return (
        f"The environments are {', '.join(aggregate['envs']) or 'none'}. "
        f"A run's score is {scoring.rank_by or 'its return'}: {score_meaning(scoring)}. "
        f"{_NORMALISED[normalize]} Intervals are from a bootstrap over runs, stratified by environment."
    )


def _leads_clearly(aggregate: Record, row: Record) -> bool:
    """Whether it is first, and has been shown to beat every other ranked row."""
    rivals = sum(other["rank"] is not None for other in aggregate["rows"]) - 1
    wins = sum(
        pair["a"] == row["label"] and pair["verdict"] == "more often than not"
        for pair in aggregate["improvements"]
    )
    return row["rank"] == 1 and 0 < rivals == wins


def aggregate_verdict(aggregate: Record, normalize: str = "minmax") -> str | None:
    """The sentence that says which row ranks first, and how surely. None if no row is ranked."""
    ranked = [row for row in aggregate["rows"] if row["rank"] is not None]
    if not ranked:
        return None
    top, where = ranked[0], f"Over {count(len(aggregate['envs']), 'environment')}"
    if len(ranked) == 1:
        return f"{where}, only {top['label']} has a score on each, so nothing is compared."
    kind = "an" if normalize == "none" else "a scaled"
    score = f"{kind} interquartile mean of {cells.score_text(top['iqm'])}"
    lead = "and is" if _leads_clearly(aggregate, top) else "but is not shown to be"
    return f"{where}, {top['label']} ranks first with {score}, {lead} clear of all the rest."


def _ranked_row(row: Record, bold: bool) -> list[Cell]:
    without = "no spread over seeds" if row["n"] > len(row["envs"]) else "needs 2 seeds"
    remarks = notes_of(
        f"{row['failed']} failed" if row["failed"] else None, "provisional" if row["provisional"] else None
    )
    return [
        Cell(row["label"], bold=bold),
        cells.score_cell(row["iqm"], bold),
        cells.interval_cell(row["iqm_low"], row["iqm_high"], "not ranked" if row["missing"] else without),
        *(cells.score_cell(row[name]) for name in ("mean", "median", "optimality_gap")),
        cells.seeds_cell(row["n"], *remarks),
    ]


def _row_notes(aggregate: Record, by: str) -> Iterator[str]:
    for row in aggregate["rows"]:
        labels = set(row["configurations"].values())
        if row["missing"]:
            yield f"{row['label']} has no score on {', '.join(row['missing'])}."
        elif by != "config" and labels != {row["label"]}:
            each = "; ".join(f"{label} on {env}" for env, label in row["configurations"].items())
            yield f"{row['label']} stands for {min(labels) if len(labels) == 1 else each}."


def _ranking(aggregate: Record, by: str, method: str) -> Table:
    columns = [
        Column(_RANKED[by]),
        Column("IQM", "number"),
        cells.INTERVAL,
        *(Column(title, "number") for title in ("Mean", "Median", "Gap", "Runs")),
    ]
    rows = [_ranked_row(row, _leads_clearly(aggregate, row)) for row in aggregate["rows"]]
    notes = notes_of(
        "IQM is the mean of the middle half of all scores. Gap is the optimality gap, the mean shortfall "
        f"from a score of 1. {method}",
        "Bold marks a lead that is clear against every other row." if rows and rows[0][0].bold else None,
        cells.FAILED_SEEDS if any(row["failed"] for row in aggregate["rows"]) else None,
        *_row_notes(aggregate, by),
        *aggregate["warnings"],
    )
    return Table(
        columns, rows, f"Interquartile mean over {count(len(aggregate['envs']), 'environment')}", notes
    )


def _improvements(aggregate: Record, method: str) -> Table:
    columns = [
        Column("A run of"),
        Column("beats a run of"),
        Column("Probability", "number"),
        cells.INTERVAL,
        Column("Verdict"),
    ]
    rows = [
        [
            Cell(pair["a"]),
            Cell(pair["b"]),
            cells.score_cell(pair["probability"]),
            cells.interval_cell(pair["low"], pair["high"]),
            Cell(pair["verdict"]),
        ]
        for pair in aggregate["improvements"]
    ]
    ranked = sum(row["rank"] is not None for row in aggregate["rows"])
    notes = notes_of(
        f"{method} Verdicts are from a stratified Mann-Whitney test, corrected for the number of pairs.",
        *aggregate["warnings"],
        left_out_note(len(rows), ranked * (ranked - 1) // 2),
    )
    return Table(columns, rows, "Probability of improvement", notes)


def _profile_rows(label: str, profile: Record) -> Iterator[list[Cell]]:
    for place, threshold in enumerate(profile["threshold"]):
        interval = Cell(ABSENT)
        if profile["low"] and profile["high"]:
            interval = cells.interval_cell(profile["low"][place], profile["high"][place])
        yield [Cell(label), cells.score_cell(threshold), cells.score_cell(profile["share"][place]), interval]


def _profiles(aggregate: Record, by: str, method: str) -> Table:
    columns = [Column(_RANKED[by]), Column("Threshold", "number"), Column("Share", "number"), cells.INTERVAL]
    profiled = [row for row in aggregate["rows"] if row["profile"]]
    rows = [line for row in profiled for line in _profile_rows(row["label"], row["profile"])]
    notes = notes_of(
        f"The share is that of scores above the threshold. {method}",
        f"Only {len(profiled):,} of {count(len(aggregate['rows']), 'row')} of the ranking have a profile."
        if len(profiled) < len(aggregate["rows"])
        else None,
        *aggregate["warnings"],
        left_out_note(MOST_ROWS, len(rows)),
    )
    return Table(columns, rows[:MOST_ROWS], "Performance profiles", notes)


def aggregate_table(
    aggregate: Record, scoring: Scoring, by: str = "algorithm", normalize: str = "minmax", table: str = "rows"
) -> Table:
    """Make the table `rows`, `improvements` or `profiles` of `/aggregate`'s answer to these options."""
    method = _method(aggregate, scoring, normalize)
    if table == "improvements":
        return _improvements(aggregate, method)
    if table == "profiles":
        return _profiles(aggregate, by, method)
    return _ranking(aggregate, by, method)
