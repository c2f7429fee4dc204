"""A study as one table for each environment."""

from rlboard.scores import SCORE_MEANINGS
from rlboard.study.sentences import confidence
from rlboard.study.tables import COLUMNS, StudyTable, rows_of
from rlboard.tables import cells
from rlboard.tables.method import direction
from rlboard.tables.records import records_table
from rlboard.tables.table import Cell, Column, Record, Table, notes_of
from rlboard.wording import ABSENT


def standing(variant: Record, outcome: str) -> str:
    """Say in a few words how a variant has fared."""
    if variant["status"] == "winner":
        return "winner"
    if variant["status"] == "dropped":
        return f"dropped at look {variant['dropped_at']}"
    return outcome if outcome in ("equivalent", "undecided") else "still in"


def _variant_row(variant: Record, outcome: str) -> list[Cell]:
    judged = [seed for seed in variant["seeds"] if seed["judged"]]
    failed = sum(seed["score"] is None for seed in judged)
    unjudged = len(variant["seeds"]) - len(judged)
    remarks = notes_of(f"{failed} failed" if failed else None, f"+{unjudged} unjudged" if unjudged else None)
    wins = variant["status"] == "winner"
    without = ABSENT if variant["mean"] is None else "no spread"
    return [
        cells.name_cell(variant["name"], variant["baseline"], wins),
        cells.score_cell(variant["mean"], wins),
        cells.interval_cell(variant["low"], variant["high"], without),
        Cell(ABSENT) if variant["baseline"] else cells.seeds_cell(len(judged), *remarks),
        Cell(standing(variant, outcome)),
    ]


def _method(study: Record, result: Record) -> str:
    sentences = [
        f"The score is {result['metric']}: {SCORE_MEANINGS[result['score']]}, averaged over seeds.",
        f"Looks were planned at {', '.join(map(str, study['schedule']))} seeds.",
    ]
    if result["level"]:
        level = confidence(result["level"])
        sentences.append(f"Intervals and tests are at {level}, which allows for every look and rival.")
    if result["margin"]:
        sentences.append(f"A difference under {cells.score_text(result['margin'])} is too small to matter.")
    if any(variant["baseline"] for variant in result["variants"]):
        sentences.append("A baseline's interval is over its test episodes.")
    return " ".join(sentences)


def _table_on(study: Record, env: str, table: StudyTable) -> Table:
    result, verdict = study["results"][env], study["verdicts"][env]
    caption = f"{study['name']} on {env}, by {result['metric']} ({direction(result['goal'])})"
    notes = notes_of(verdict["text"], _method(study, result), study["hindrance"], *result["warnings"])
    if table != "variants":
        rows = [row for row in rows_of(study, table) if row["env"] == env]
        return records_table(rows, COLUMNS[table][1:], f"{caption}: {table}", notes)
    columns = [
        Column("Variant"),
        Column("Mean", "number"),
        Column(f"{confidence(result['level'])} interval" if result["level"] else "Interval", "interval"),
        Column("Seeds", "number"),
        Column("Standing"),
    ]
    variants = [_variant_row(variant, verdict["outcome"]) for variant in result["variants"]]
    return Table(columns, variants, caption, notes)


def study_tables(study: Record, table: StudyTable = "variants") -> list[Table]:
    """Make one of a study's tables for each environment. The `verdicts` are a single table."""
    if table == "verdicts":
        names = ("env", "outcome", "winner", "text")
        return [records_table(rows_of(study, table), names, f"{study['name']}: verdicts")]
    return [_table_on(study, env, table) for env in study["results"]]
