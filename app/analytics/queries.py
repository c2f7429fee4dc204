"""The SQL in `sql/`."""

import glob
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def load_query(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text()


def parquet_source(paths: Iterable[str]) -> str:
    """To DuckDB a path is a glob, and a folder named `lr=0.1` is a column. Here they are neither."""
    literals = ", ".join("'" + glob.escape(path).replace("'", "''") + "'" for path in paths)
    return f"FROM read_parquet([{literals}], hive_partitioning = false)"
