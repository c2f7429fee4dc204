"""How scores, intervals and counts of seeds are rounded and worded, in tables and on the pages."""

from typing import Any

import msgspec

from rlboard.tables.table import Cell, Column, Record
from rlboard.wording import ABSENT, number

MINUS = "\N{MINUS SIGN}"
INTERVAL = Column("95% interval", "interval")
FAILED_SEEDS = "A failed seed counts with the worst score of its task."


def score_text(value: float | None) -> str:
    """Write a score with about four significant digits, and a real minus sign."""
    return number(value).replace("-", MINUS)


def interval_text(low: float | None, high: float | None, without: str = ABSENT) -> str:
    """Write an interval, or the reason `without` if there is none."""
    return without if low is None or high is None else f"{score_text(low)} to {score_text(high)}"


def score_cell(value: float | None, bold: bool = False) -> Cell:
    return Cell(score_text(value), value, bold=bold)


def interval_cell(low: float | None, high: float | None, without: str = ABSENT) -> Cell:
    return Cell(interval_text(low, high, without), low=low, high=high)


def count_cell(amount: int | None) -> Cell:
    return Cell(ABSENT if amount is None else f"{amount:,}", amount)


def name_cell(name: str, is_baseline: bool = False, bold: bool = False) -> Cell:
    return Cell(f"{name} (baseline)" if is_baseline else name, bold=bold)


def seeds_cell(seeds: int, *remarks: str) -> Cell:
    """A number of seeds, with remarks such as "1 failed" in brackets."""
    return Cell(f"{seeds:,} ({', '.join(remarks)})" if remarks else f"{seeds:,}", seeds)


def seed_remarks(row: Record) -> list[str]:
    """Word the seeds of a leaderboard's row that failed, and with a plus those that are not in its mean."""
    plus = "" if row.get("provisional") else "+"
    amounts = [
        ("", row["failed"], "failed"),
        (plus, row["training"] - row["queued"], "unfinished"),
        (plus, row["cancelled"], "cancelled"),
        (plus, row["pruned"], "pruned"),
        (plus, row["cut_short"], "cut short"),
        ("+", row["queued"], "queued"),
    ]
    return [f"{sign}{amount} {word}" for sign, amount, word in amounts if amount]


def plain_text(value: Any) -> str:
    """Write any value that is not known to be a score. A float keeps five significant digits."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float() if abs(value) < 1e5:
            return f"{value:.5g}"
        case float():
            return f"{value:.0f}" if abs(value) < 1e15 else f"{value:g}"
        case list() | tuple() | dict():
            return msgspec.json.encode(value).decode()
    return str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def plain_cell(value: Any) -> Cell:
    text = plain_text(value)
    return Cell(text.replace("-", MINUS), value) if is_number(value) else Cell(text)
