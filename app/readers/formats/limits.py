"""Keeping a list of what was skipped short, however bad the file."""

MAX_KEYS = 20_000
TOO_MANY_KEYS = f"more than {MAX_KEYS:,} keys, and the rest were skipped"
MAX_STEP = 2**53
"""Beyond this, neither a double nor a browser can tell steps apart."""
MAX_PROBLEMS = 20


def first_few(problems: list[str]) -> list[str]:
    more = len(problems) - MAX_PROBLEMS
    return [*problems[:MAX_PROBLEMS], f"has {more:,} more such problems"] if more > 0 else problems
