"""Loading the queries in `sql/`, and quoting paths for DuckDB."""

import glob
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def load_query(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text()


def path_literal(path: str) -> str:
    """A path as an SQL literal.

    DuckDB takes a path as a glob, so this one is escaped to match only itself.
    """
    return "'" + glob.escape(path).replace("'", "''") + "'"


def parquet_source(paths: Iterable[str]) -> str:
    """The `FROM` clause that reads these files."""
    # Or a folder named `lr=0.1` would become a column.
    return f"FROM read_parquet([{', '.join(map(path_literal, paths))}], hive_partitioning = false)"
