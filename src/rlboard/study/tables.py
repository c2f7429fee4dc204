"""A study's JSON as flat tables, for CSV and for the command line."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

Row = dict[str, Any]
StudyTable = Literal["verdicts", "variants", "seeds", "looks", "pairs"]

COLUMNS: dict[StudyTable, tuple[str, ...]] = {
    "verdicts": ("id", "state", "env", "outcome", "winner", "text"),
    "variants": ("env", "variant", "status", "seeds", "mean", "low", "high", "dropped_at"),
    "seeds": ("env", "variant", "seed", "run", "state", "step", "score", "judged"),
    "looks": ("env", "look", "variant", "seeds", "failed", "mean", "low", "high", "dropped"),
    "pairs": ("env", "look", "a", "b", "difference", "low", "high", "p", "ahead"),
}
"""The main columns of each table, in order."""


def verdict_rows(study: Mapping[str, Any]) -> list[Row]:
    """A row for each environment. It takes a study from a list too."""
    about = {name: study[name] for name in ("id", "name", "project", "state", "created_at")}
    return [about | {"env": env, **verdict} for env, verdict in study["verdicts"].items()]


def _named(part: Mapping[str, Any]) -> Row:
    return {"variant" if key == "name" else key: value for key, value in part.items()}


def _rows_on_env(result: Mapping[str, Any], table: StudyTable) -> Iterator[Row]:
    for variant in result["variants"]:
        if table == "variants":
            yield _named(variant) | {"seeds": sum(seed["judged"] for seed in variant["seeds"])}
        elif table == "seeds":
            yield from ({"variant": variant["name"], **seed} for seed in variant["seeds"])
    for look in result["looks"]:
        if table == "looks":
            for standing in look["variants"]:
                is_dropped = standing["name"] not in look["remaining"]
                yield {"look": look["number"], **_named(standing), "dropped": is_dropped}
        elif table == "pairs":
            yield from ({"look": look["number"], **pair} for pair in look["pairs"])


def rows_of(study: Mapping[str, Any], table: StudyTable) -> list[Row]:
    if table == "verdicts":
        return verdict_rows(study)
    results = study["results"].items()
    return [{"env": env, **row} for env, result in results for row in _rows_on_env(result, table)]
